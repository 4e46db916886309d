package bustest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/worker"
	"github.com/redisbus/redisbus/queue"
)

// Queue is a *[queue.Queue] of any payload type.
type Queue interface {
	Name() string
	Admin() *queue.Admin
}

// Drain works q with h, one job at a time, until it is idle as [Bus.AwaitIdle]
// defines it, and returns its figures. A failed job waits for [Bus.Advance] to
// bring its retry.
func Drain[T any](b *Bus, q *queue.Queue[T], h redisbus.Handler[T]) queue.Stats {
	b.t.Helper()
	pool, err := queue.NewPool(queue.WorkerConfig{Concurrency: 1, Grace: b.patience}, q.Bind(h))
	b.must(err)
	b.runUntilIdle(pool, q)
	return b.stats(q.Admin())
}

func (b *Bus) runUntilIdle(pool *queue.Pool, q Queue) {
	b.t.Helper()
	ctx, stop := context.WithCancelCause(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)
	running.Go(func() { stop(pool.Run(ctx)) })
	b.awaitIdle(ctx, []Queue{q})
}

// AwaitIdle waits until workers that the test started have nothing to do on any
// of the queues: no job is running, and none could start before [Bus.Advance] or
// a resume. That includes the jobs that handlers add. It fails after 30 s.
func (b *Bus) AwaitIdle(queues ...Queue) {
	b.t.Helper()
	b.awaitIdle(context.Background(), queues)
}

// awaitIdle wants the same idle figures twice, since between two reads a handler
// can move work to a queue that has been read already.
func (b *Bus) awaitIdle(ctx context.Context, queues []Queue) {
	b.t.Helper()
	deadline, tick := time.Now().Add(b.patience), time.Tick(2*time.Millisecond)
	for previous := []queue.Stats(nil); ; <-tick {
		b.must(context.Cause(ctx))
		figures, busy := b.survey(queues)
		switch {
		case len(busy) == 0 && slices.Equal(figures, previous):
			return
		case len(busy) == 0:
			previous = figures
		case time.Now().After(deadline):
			b.t.Fatalf("bustest: not idle after %v: %s", b.patience, strings.Join(busy, "; "))
		default:
			previous = nil
		}
	}
}

// survey returns each queue's figures, and describes those that are not idle.
func (b *Bus) survey(queues []Queue) (figures []queue.Stats, busy []string) {
	b.t.Helper()
	for _, q := range queues {
		// Due jobs come first: a worker may make one ready, but never the reverse.
		next, _, err := q.Admin().Jobs(context.Background(), queue.Scheduled, "", 1)
		b.must(err)
		due := len(next) > 0 && !next[0].At.After(b.Now())
		stats := b.stats(q.Admin())
		waiting := !stats.Paused && (due || stats.Ready > stats.Blocked)
		if waiting && stats.Active == 0 {
			b.wake(q.Admin())
		}
		if waiting || stats.Active > 0 {
			busy = append(busy, fmt.Sprintf("queue %q has %d ready, %d active and %d scheduled jobs, and %d workers",
				q.Name(), stats.Ready, stats.Active, stats.Scheduled, stats.Workers))
		}
		figures = append(figures, stats)
	}
	return figures, busy
}

// Twice returns a job handler whose first success on each job is lost, as when a
// worker dies before it acknowledges. The queue then delivers the job again, with
// the same ID and Attempt. An idempotent h leaves the same state as without Twice.
func Twice[T any](h redisbus.Handler[T]) redisbus.Handler[T] {
	type job struct{ queue, id string }
	var awaited sync.Map // of the jobs that are to come again
	return func(ctx context.Context, m *redisbus.Message[T]) error {
		this := job{m.Source, m.ID}
		if err := h(ctx, m); err != nil {
			return err
		}
		if _, second := awaited.LoadAndDelete(this); second {
			return nil
		}
		awaited.Store(this, true)
		return worker.ErrDeclined
	}
}
