package queue_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestDelayedJobIsNeverEarlyAndWakesAnIdleWorker(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		worker, producer := newQueue[time.Time](t, rdb, "q", queue.Config{}), newQueue[time.Time](t, rdb, "q", queue.Config{})
		enqueue(t, producer, time.Time{}, queue.Delay(time.Hour))
		lateness := make(chan time.Duration)
		// The lease is so long that no heartbeat can find the job.
		work(t, worker, queue.WorkerConfig{Lease: time.Hour}, func(_ context.Context, m *redisbus.Message[time.Time]) error {
			if !m.DueAt.IsZero() {
				assert.False(t, m.DueAt.Before(m.Payload))
			}
			lateness <- time.Since(m.Payload)
			return nil
		})
		for i := range 20 {
			delay := time.Duration(i) * 1300 * time.Microsecond
			due := time.Now().Add(delay)
			enqueue(t, producer, due, []queue.Option{queue.Delay(delay), queue.At(due)}[i%2])
			require.GreaterOrEqual(t, redistest.Receive(t, lateness), time.Duration(0))
		}
		awaitCounts(t, worker, counts{scheduled: 1})
	})
}

func TestJobsDueTogetherKeepTheirOrder(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		fill(t, q, 600, queue.Delay(200*time.Millisecond))
		require.Equal(t, counts{scheduled: 600}, countsOf(t, q))
		require.Equal(t, upTo(600), collect(t, q, serial).payloads(t, 600))
	})
}

func requireCancel(t *testing.T, cancel func(context.Context, string) (queue.CancelResult, error), id string, want queue.CancelResult) {
	t.Helper()
	got, err := cancel(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, want, got, "%v, not %v", got, want)
}

func TestCancel(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		requireCancel(t, q.Cancel, "nobody", queue.UnknownJob)

		requireCancel(t, q.Cancel, enqueue(t, q, 0, queue.Delay(time.Hour)), queue.Cancelled)
		at := queue.At(time.Now().Add(time.Hour))
		enqueue(t, q, 1, queue.ID("order 1"), at)
		enqueue(t, q, 1, queue.ID("order 11"), at)
		requireCancel(t, q.Cancel, "order 1", queue.Cancelled)
		requireCancel(t, q.Cancel, "order 1", queue.UnknownJob)
		require.Equal(t, "order 11", list(t, q.Admin(), queue.Scheduled)[0].ID)
		requireCancel(t, q.Cancel, "order 11", queue.Cancelled)
		requireTidy(t, rdb)

		enqueue(t, q, 2, queue.ID("order 1"), queue.Delay(time.Millisecond))
		d, err := q.Fetch(redistest.Context(t))
		require.NoError(t, err)
		requireCancel(t, q.Cancel, "order 1", queue.AlreadyStarted)
		require.NoError(t, d.Done(t.Context(), queue.RetryAfter(time.Hour, errBusy)))
		requireCancel(t, q.Cancel, "order 1", queue.AlreadyStarted)

		id := enqueue(t, q, 3, queue.Delay(time.Millisecond))
		collect(t, q, serial).next(t)
		awaitCounts(t, q, counts{scheduled: 1})
		requireCancel(t, q.Cancel, id, queue.UnknownJob)
		require.Zero(t, rdb.Exists(t.Context(), keyOf("q", "id:"+id)).Val(), "a generated ID leaves no record")
	})
}

func TestIDIsTakenWhileLiveAndForTheWindow(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		const window = 300 * time.Millisecond
		q := newQueue[int](t, rdb, "q", queue.Config{DedupWindow: window})
		repeat := func() error {
			_, err := q.Enqueue(t.Context(), 2, queue.ID("a"))
			return err
		}
		enqueue(t, q, 1, queue.ID("a"))
		require.ErrorIs(t, repeat(), queue.ErrDuplicate)
		require.Equal(t, time.Duration(-1), rdb.PTTL(t.Context(), keyOf("q", "id:a")).Val(), "a live record must not expire or be evicted")

		d, err := q.Fetch(t.Context())
		require.NoError(t, err)
		require.ErrorIs(t, repeat(), queue.ErrDuplicate)
		ended := time.Now()
		require.NoError(t, d.Done(t.Context(), nil))
		require.NotEqual(t, time.Duration(-1), rdb.PTTL(t.Context(), keyOf("q", "id:a")).Val())
		redistest.Eventually(t, "the ID to be free", func() bool { return repeat() == nil })
		require.GreaterOrEqual(t, time.Since(ended), window-time.Millisecond)
		require.Equal(t, counts{ready: 1}, countsOf(t, q))
	})
}

func TestJobsWithOneKeyRunOneAtATimeInOrder(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		const keys, perKey = 7, 20
		q := newQueue[int](t, rdb, "q", queue.Config{})
		var (
			mu      sync.Mutex
			next    = map[string]int{}
			running = map[string]bool{}
			stops   []func()
		)
		for range 3 {
			stops = append(stops, work(t, q, queue.WorkerConfig{Concurrency: 4}, func(_ context.Context, m *redisbus.Message[int]) error {
				mu.Lock()
				assert.False(t, running[m.Key])
				assert.Equal(t, next[m.Key], m.Payload)
				running[m.Key] = true
				mu.Unlock()
				time.Sleep(time.Millisecond) // room for an overlap

				mu.Lock()
				defer mu.Unlock()
				running[m.Key] = false
				if m.Payload%5 == 0 && m.Attempt == 1 {
					return errBusy
				}
				next[m.Key]++
				return nil
			}))
		}
		for n := range perKey {
			for key := range keys {
				enqueue(t, q, n, queue.Key(fmt.Sprint("key ", key)))
			}
		}
		awaitCounts(t, q, counts{})
		require.EqualValues(t, keys*perKey, stats(t, q).Done)
		for _, stop := range stops {
			stop()
		}
		requireTidy(t, rdb)
	})
}

func TestAFailingKeyBlocksOnlyItself(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[string](t, rdb, "q", queue.Config{})
		for _, job := range [][2]string{{"a", "wait"}, {"a", "refund"}, {"b", "die"}, {"b", "b2"}, {"", "free"}} {
			enqueue(t, q, job[1], queue.Key(job[0]), queue.ID(job[1]))
		}
		in := newInbox[string]()
		work(t, q, serial, func(ctx context.Context, m *redisbus.Message[string]) error {
			switch m.Payload {
			case "wait":
				return queue.RetryAfter(time.Hour, errBusy)
			case "die":
				return queue.Permanent(errBusy)
			}
			return in.handle(ctx, m)
		})
		require.Equal(t, []string{"free", "b2"}, in.payloads(t, 2))
		awaitCounts(t, q, counts{ready: 1, scheduled: 1, dead: 1})

		// A delayed job joins its key when due.
		enqueue(t, q, "late", queue.Key("a"), queue.Delay(time.Millisecond))
		awaitCounts(t, q, counts{ready: 2, scheduled: 1, dead: 1})
		require.EqualValues(t, 2, stats(t, q).Blocked)
		require.Empty(t, in)
	})
}

func TestDueJobIsNotOvertakenWithinItsKey(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		// The second backlog is more than one step makes ready.
		for _, backlog := range []int{1, 600} {
			q := newQueue[int](t, rdb, fmt.Sprint("q", backlog), queue.Config{})
			due := time.Now().Add(300 * time.Millisecond)
			fill(t, q, backlog, queue.Key("k"), queue.At(due))
			redistest.Eventually(t, "the jobs to fall due", func() bool { return time.Since(due) > 2*time.Millisecond })
			enqueue(t, q, backlog, queue.Key("k"))
			require.Equal(t, upTo(backlog+1), collect(t, q, queue.WorkerConfig{}).payloads(t, backlog+1))
		}
	})
}
