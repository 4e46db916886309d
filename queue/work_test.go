package queue_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

var errBusy = errors.New("busy")

func TestRetriesEndInADeadLetter(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		waits := make(chan int, 9)
		q := newQueue[order](t, rdb, "q", queue.Config{MaxAttempts: 3, Backoff: func(attempt int) time.Duration {
			waits <- attempt
			return time.Millisecond
		}})
		id := enqueue(t, q, order{1, "tea"}, queue.Header("h", "v"))
		in, died := newInbox[order](), make(chan queue.JobInfo, 1)
		work(t, q, queue.WorkerConfig{OnDead: func(_ context.Context, job queue.JobInfo) { died <- job }}, in.answering(errBusy))

		hooked := redistest.Receive(t, died)
		stored, err := q.Admin().DeadLetter(t.Context(), id)
		require.NoError(t, err, "the hook ran before Redis had the dead letter")
		for _, job := range []queue.JobInfo{hooked, stored} {
			require.WithinDuration(t, time.Now(), job.At, time.Minute)
			require.Equal(t, queue.JobInfo{
				Queue: "q", ID: id, Headers: map[string]string{"h": "v"}, Payload: []byte(`{"id":1,"item":"tea"}`),
				SentAt: stored.SentAt, Attempts: 3, LastError: "busy", At: job.At,
			}, job)
		}
		for attempt := 1; attempt <= 3; attempt++ {
			m := in.next(t)
			require.Equal(t, []any{id, attempt}, []any{m.ID, m.Attempt})
		}
		require.Equal(t, []int{1, 2, 0}, []int{<-waits, <-waits, len(waits)})
		require.Equal(t, queue.Stats{Dead: 1, Failed: 3, Workers: 1}, stats(t, q))
	})
}

func TestDefaultBackoffIsJitteredAndGrows(t *testing.T) {
	_, rdb := realServer(t)
	log, _ := redistest.Logs(t)
	q, err := queue.New[int](rdb, "q", queue.Config{Logger: log})
	require.NoError(t, err)
	for i := range 20 {
		require.NoError(t, rdb.LPush(t.Context(), "q", fmt.Sprintf("\x1erb1 job%d 0 tries=8\n0", i)).Err())
	}
	start := time.Now()
	work(t, q, serial, newInbox[int]().answering(errBusy))
	awaitCounts(t, q, counts{scheduled: 20})
	jobs := list(t, q.Admin(), queue.Scheduled)
	for _, job := range jobs {
		require.WithinRange(t, job.At, start.Add(128*time.Second), time.Now().Add(257*time.Second))
		require.Equal(t, "busy", job.LastError)
	}
	require.Greater(t, jobs[19].At.Sub(jobs[0].At), 20*time.Second)
}

func TestHandlerDecidesWhatBecomesOfAJob(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[string](t, rdb, "q", queue.Config{MaxAttempts: 2, Timeout: 50 * time.Millisecond})
		for _, name := range []string{"permanent", "later", "panic", "goexit", "nil pointer", "slow", "fine"} {
			enqueue(t, q, name, queue.ID(name))
		}
		work(t, q, serial, func(ctx context.Context, m *redisbus.Message[string]) error {
			switch m.Payload {
			case "permanent":
				return fmt.Errorf("wrapped: %w", queue.Permanent(errBusy))
			case "later":
				return queue.RetryAfter(time.Hour, nil)
			case "panic":
				panic("boom")
			case "goexit":
				runtime.Goexit()
			case "nil pointer":
				return (*fs.PathError)(nil)
			case "slow":
				<-ctx.Done()
				return ctx.Err()
			}
			return queue.Permanent(nil)
		})
		awaitCounts(t, q, counts{scheduled: 1, dead: 5})

		require.WithinDuration(t, time.Now().Add(time.Hour), list(t, q.Admin(), queue.Scheduled)[0].At, time.Minute)
		for id, want := range map[string]queue.JobInfo{
			"permanent":   {Attempts: 1, LastError: "wrapped: busy"},
			"panic":       {Attempts: 2, LastError: "work_test.go"},
			"goexit":      {Attempts: 2, LastError: "Goexit"},
			"nil pointer": {Attempts: 2, LastError: "broken *fs.PathError"},
			"slow":        {Attempts: 2, LastError: "past its Timeout"},
		} {
			job, err := q.Admin().DeadLetter(t.Context(), id)
			require.NoError(t, err)
			require.Equal(t, want.Attempts, job.Attempts, id)
			require.Contains(t, job.LastError, want.LastError)
		}
	})
}

func TestUnreadableJobsAreDeadLetteredAndTheNextRuns(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		log, logs := redistest.Logs(t)
		q := newQueue[order](t, rdb, "q", queue.Config{MaxPayload: 50, Logger: log})
		bad := [][2]string{
			{"secret text", "decode"},
			{`{"id":1,"item":"secret`, "decode"},
			{`{"id":"secret"}`, "decode"},
			{"null", "null"},
			{"", "decode"},
			{fmt.Sprintf(`{"item":"secret%60s"}`, ""), "too large"},
			{"\x1erb2 id 1\n{}", "unknown header version"},
			{"\x1erb1 id 1 tries=many\n{}", "corrupt header"},
			{"\x1erb1 no end", "corrupt header"},
		}
		enqueue(t, q, order{ID: 1})
		for _, element := range bad {
			require.NoError(t, rdb.LPush(t.Context(), "q", element[0]).Err())
		}
		enqueue(t, q, order{ID: 2})

		in := newInbox[order]()
		stop := work(t, q, serial, in.handle)
		require.Equal(t, []order{{ID: 1}, {ID: 2}}, in.payloads(t, 2))
		stop()
		dead := list(t, q.Admin(), queue.Dead)
		require.Len(t, dead, len(bad))
		for i, job := range dead {
			require.Equal(t, bad[i][0], string(job.Payload))
			require.Contains(t, job.LastError, bad[i][1])
		}
		require.Equal(t, len(bad), logs.FilterMessage("job is a dead letter").Len())
		for _, entry := range logs.All() {
			require.NotContains(t, fmt.Sprint(entry.ContextMap()), "secret")
		}

		require.NoError(t, q.Admin().Redrive(t.Context(), dead[6].ID))
		require.Equal(t, []string{bad[6][0]}, rdb.LRange(t.Context(), "q", 0, -1).Val(), "a newer version must get it back as it was")
	})
}

func TestHandlingMiddlewareWrapsInOrder(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		steps := make(chan string, 9)
		layer := func(name string) redisbus.Middleware {
			return func(ctx context.Context, _ *redisbus.Meta, next func(context.Context) error) error {
				steps <- name
				if next(ctx) != nil {
					steps <- name + " saw the panic"
				}
				return nil
			}
		}
		q := newQueue[int](t, rdb, "q", queue.Config{})
		enqueue(t, q, 1)
		work(t, q, queue.WorkerConfig{Middleware: []redisbus.Middleware{layer("outer"), layer("inner")}},
			func(context.Context, *redisbus.Message[int]) error { panic("boom") })
		awaitCounts(t, q, counts{})
		require.Equal(t, []string{"outer", "inner", "inner saw the panic"}, []string{<-steps, <-steps, <-steps})
		require.Zero(t, stats(t, q).Failed)
	})
}

func TestWorkersDoNotHoardSlowJobs(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		in, release := newInbox[int](), make(chan struct{})
		for range 2 {
			work(t, q, queue.WorkerConfig{Concurrency: 4, Lease: time.Hour}, in.holding(t, release))
		}
		fill(t, q, 16)
		for round := range 2 {
			in.payloads(t, 8)
			awaitCounts(t, q, counts{ready: int64(8 - 8*round), active: 8})
			for range 8 {
				release <- struct{}{}
			}
		}
		awaitCounts(t, q, counts{})
	})
}

func TestJobsClaimedAheadGoBackWhenHandlersSlowDown(t *testing.T) {
	_, rdb := realServer(t) // miniredis is too slow to be claimed ahead of
	q := newQueue[int](t, rdb, "q", queue.Config{})
	fill(t, q, 2000)
	in, release := newInbox[int](), make(chan struct{})
	work(t, q, serial, func(ctx context.Context, m *redisbus.Message[int]) error {
		if m.Payload == 1000 {
			return in.holding(t, release)(ctx, m)
		}
		return in.handle(ctx, m)
	})
	awaitCounts(t, q, counts{ready: 999, active: 1})
	close(release)
	require.Equal(t, upTo(2000), in.payloads(t, 2000))
}

func TestIdleWorkersLeaveTheCallersPoolAlone(t *testing.T) {
	server, _ := realServer(t)
	rdb := server.Client(func(o *redis.Options) { o.PoolSize, o.PipelinePoolSize = 1, -1 })
	leased := newQueue[int](t, rdb, "leased", queue.Config{})
	popped := newQueue[int](t, rdb, "popped", queue.Config{AtMostOnce: true})
	fromLeased, fromPopped := collect(t, leased, queue.WorkerConfig{Concurrency: 200}), collect(t, popped, queue.WorkerConfig{Concurrency: 5})
	awaitBlocked(t, rdb, 2+5)
	enqueue(t, leased, 1)
	enqueue(t, popped, 2)
	require.Equal(t, []int{1, 2}, []int{fromLeased.next(t).Payload, fromPopped.next(t).Payload})
}

func TestAtMostOnceServesIdleConsumersInTurn(t *testing.T) {
	_, rdb := realServer(t)
	q := newQueue[int](t, rdb, "q", queue.Config{AtMostOnce: true})
	var consumers []inbox[int]
	for i := range 3 {
		consumers = append(consumers, collect(t, q, serial))
		awaitBlocked(t, rdb, i+1)
	}
	for i := range 9 {
		enqueue(t, q, i)
		require.Equal(t, i, consumers[i%3].next(t).Payload)
		awaitBlocked(t, rdb, 3)
	}
}

func TestAtMostOnceNeverRetriesAndReleasesKeys(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		fill(t, newQueue[int](t, rdb, "q", queue.Config{}), 3, queue.Key("k"))
		require.NoError(t, rdb.LPush(t.Context(), "q", "\x1erb7 ").Err())
		q := newQueue[int](t, rdb, "q", queue.Config{AtMostOnce: true})
		in := newInbox[int]()
		pool, stop := run(t, serial, q.Bind(func(ctx context.Context, m *redisbus.Message[int]) error {
			if m.Payload == 1 {
				return in.answering(queue.RetryAfter(0, errBusy))(ctx, m)
			}
			return in.handle(ctx, m)
		}))
		require.Equal(t, upTo(3), in.payloads(t, 3))
		require.NoError(t, pool.Health())
		stop()
		require.Equal(t, counts{dead: 2}, countsOf(t, q))
		_, err := q.Admin().DeleteAllDead(t.Context())
		require.NoError(t, err)
		requireTidy(t, rdb)
	})
}

func TestPoolRunsOnceAtATimeAndTellsItsHealth(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		var handled atomic.Int64
		q := newQueue[int](t, rdb, "q", queue.Config{})
		pool, stop := run(t, serial, q.Bind(func(context.Context, *redisbus.Message[int]) error {
			handled.Add(1)
			return nil
		}))
		redistest.Eventually(t, "health", func() bool { return pool.Health() == nil })
		require.ErrorContains(t, pool.Run(t.Context()), "running already")
		stop()
		require.ErrorContains(t, pool.Health(), "not running")
		require.Zero(t, handled.Load())
	})
}

func TestClaimsAreBoundedInBytes(t *testing.T) {
	_, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	payloads := []string{"a", "b"}
	for i := range 6 {
		payloads = append(payloads, strings.Repeat(fmt.Sprint(i), 1<<20))
	}
	_, err := q.EnqueueBatch(t.Context(), payloads)
	require.NoError(t, err)
	in := newInbox[string]()
	work(t, q, queue.WorkerConfig{}, in.holding(t, nil))
	require.ElementsMatch(t, payloads, in.payloads(t, len(payloads)))
	require.Len(t, rdb.Keys(t.Context(), keyOf("q", "claim:*")).Val(), 6, "each large job must end its claim")
}

func TestLongSuspectsDoNotStallThePool(t *testing.T) {
	// Not parallel: a trial keeps every other in the process waiting.
	rdb := redistest.Start(t).Client()
	q := newQueue[string](t, rdb, "q", queue.Config{})
	for i := range 3 {
		require.NoError(t, rdb.LPush(t.Context(), "q", fmt.Sprintf("\x1erb1 s%d 0 crashes=2\nsuspect", i)).Err())
	}
	enqueue(t, q, "fresh")
	in, release := newInbox[string](), make(chan struct{})
	work(t, q, queue.WorkerConfig{Concurrency: 3, Lease: shortLease}, in.holding(t, release))
	require.Equal(t, []string{"suspect", "fresh"}, in.payloads(t, 2))
	close(release)
	require.Equal(t, []int{1, 1}, []int{in.next(t).Attempt, in.next(t).Attempt})
}

func TestWorkEndsOnAClosedClient(t *testing.T) {
	_, rdb := realServer(t)
	require.NoError(t, rdb.Close())
	for _, cfg := range []queue.Config{{}, {AtMostOnce: true}} {
		require.ErrorIs(t, newQueue[int](t, rdb, "q", cfg).Work(redistest.Context(t), newInbox[int]().handle, serial), redis.ErrClosed)
	}
}

func TestPanicsInBackoffAndOnDeadLoseNoJob(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{Backoff: func(int) time.Duration { panic("no delay") }})
		fill(t, q, 3)
		cfg := queue.WorkerConfig{Concurrency: 1, OnDead: func(context.Context, queue.JobInfo) { panic("no pager") }}
		work(t, q, cfg, func(_ context.Context, m *redisbus.Message[int]) error {
			return []error{errBusy, queue.Permanent(errBusy), nil}[m.Payload]
		})
		awaitCounts(t, q, counts{scheduled: 1, dead: 1})
		require.Contains(t, list(t, q.Admin(), queue.Scheduled)[0].LastError, "no delay")
	})
}

func TestAtMostOnceOutlastsAnOutageButNotAWrongType(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[int](t, rdb, "q", queue.Config{AtMostOnce: true})
	in := newInbox[int]()
	pool, stop := run(t, serial, q.Bind(in.handle))
	awaitBlocked(t, rdb, 1)
	server.Kill()
	redistest.Eventually(t, "the outage to show", func() bool { return pool.Health() != nil })
	server.Restart()
	enqueue(t, q, 1)
	require.Equal(t, 1, in.next(t).Payload)
	require.NoError(t, pool.Health())
	stop()

	require.NoError(t, rdb.Set(t.Context(), "q", "no list", 0).Err())
	require.ErrorContains(t, q.Work(redistest.Context(t), in.handle, serial), "holds other data")
}
