package queue_test

import (
	"context"
	"slices"
	"strconv"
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

// tagged is a handler that reports the job's queue.
func tagged[T any](sources chan<- string) redisbus.Handler[T] {
	return func(_ context.Context, m *redisbus.Message[T]) error {
		sources <- m.Source
		return nil
	}
}

func TestWeightsShareThePoolAndNoneStarves(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		heavy, light := newQueue[int](t, rdb, "heavy", queue.Config{}), newQueue[string](t, rdb, "light", queue.Config{})
		fill(t, heavy, 2000)
		_, err := light.EnqueueBatch(t.Context(), make([]string, 2000))
		require.NoError(t, err)

		// Handlers that take time keep claims small, so that shares show early.
		sources := make(chan string, 4000)
		unhurried := func(ctx context.Context, _ *redisbus.Meta, next func(context.Context) error) error {
			time.Sleep(2 * time.Millisecond)
			return next(ctx)
		}
		run(t, queue.WorkerConfig{Concurrency: 2, Middleware: []redisbus.Middleware{unhurried}},
			heavy.Bind(tagged[int](sources), queue.Weight(4)), light.Bind(tagged[string](sources)))
		served := map[string]int{}
		for range 1000 {
			served[redistest.Receive(t, sources)]++
		}
		require.InDelta(t, 200, served["light"], 50)
	})
}

func TestStrictPoolServesEarlierQueuesFirst(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		urgent, low := newQueue[int](t, rdb, "urgent", queue.Config{}), newQueue[int](t, rdb, "low", queue.Config{})
		fill(t, low, 300)
		fill(t, urgent, 300)
		in := newInbox[int]()
		run(t, queue.WorkerConfig{Concurrency: 1, Strict: true}, urgent.Bind(in.handle), low.Bind(in.handle))
		for _, want := range append(slices.Repeat([]string{"urgent"}, 300), slices.Repeat([]string{"low"}, 300)...) {
			require.Equal(t, want, in.next(t).Source)
		}
	})
}

func TestCapKeepsAHandlerFreeForUrgentJobs(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		urgent, low := newQueue[int](t, rdb, "urgent", queue.Config{}), newQueue[int](t, rdb, "low", queue.Config{})
		fill(t, low, 10)
		fromUrgent, fromLow, release := newInbox[int](), newInbox[int](), make(chan struct{})
		run(t, queue.WorkerConfig{Concurrency: 4, Lease: time.Hour},
			low.Bind(fromLow.holding(t, release), queue.MaxConcurrency(3)), urgent.Bind(fromUrgent.handle))
		fromLow.payloads(t, 3)
		fill(t, urgent, 500)
		fromUrgent.payloads(t, 500)
		require.Equal(t, counts{ready: 7, active: 3}, countsOf(t, low))
		close(release)
		awaitCounts(t, low, counts{})
	})
}

func TestRateLimitHoldsAcrossWorkers(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		const rate, jobs, mostSlack = 100, 120, 110 * time.Millisecond
		in := newInbox[int]()
		fill(t, newQueue[int](t, rdb, "q", queue.Config{}), jobs)
		start := time.Now()
		for range 3 {
			work(t, newQueue[int](t, rdb, "q", queue.Config{RateLimit: rate}), queue.WorkerConfig{Lease: time.Hour}, in.handle)
		}
		for n := range jobs {
			in.next(t)
			require.GreaterOrEqual(t, time.Since(start), time.Duration(n)*time.Second/rate-mostSlack)
		}
	})
}

func TestPauseAndResume(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		require.NoError(t, q.Admin().Pause(t.Context()))
		fill(t, q, 3)
		in := collect(t, q, queue.WorkerConfig{Concurrency: 1, Lease: time.Hour})
		// The exchange that joins would have claimed.
		redistest.Eventually(t, "the worker to join", func() bool { return stats(t, q).Workers == 1 })
		require.True(t, stats(t, q).Paused)
		require.Equal(t, counts{ready: 3}, countsOf(t, q))
		require.Empty(t, in)

		require.NoError(t, q.Admin().Resume(t.Context()))
		require.Equal(t, upTo(3), in.payloads(t, 3))
		require.False(t, stats(t, q).Paused)
	})
}

// commandCounts returns how often Redis has run each command, in scripts too.
func commandCounts(t *testing.T, rdb *redis.Client) map[string]int {
	t.Helper()
	calls := map[string]int{}
	for name, line := range rdb.InfoMap(t.Context(), "commandstats").Val()["Commandstats"] {
		n, _, _ := strings.Cut(strings.TrimPrefix(line, "calls="), ",")
		calls[strings.TrimPrefix(name, "cmdstat_")], _ = strconv.Atoi(n)
	}
	return calls
}

func commandTotal(t *testing.T, rdb *redis.Client) (total int) {
	t.Helper()
	for name, n := range commandCounts(t, rdb) {
		if name != "info" {
			total += n
		}
	}
	return total
}

func TestIdleCostDoesNotGrowWithConcurrency(t *testing.T) {
	_, rdb := realServer(t)
	collect(t, newQueue[int](t, rdb, "q", queue.Config{}), queue.WorkerConfig{Concurrency: 500})
	awaitBlocked(t, rdb, 2)
	redistest.Eventually(t, "the worker to be listed", func() bool { return commandCounts(t, rdb)["sadd"] == 1 })
	before, beats, start := commandTotal(t, rdb), commandCounts(t, rdb)["zadd"], time.Now()
	redistest.Eventually(t, "three heartbeats", func() bool { return commandCounts(t, rdb)["zadd"] >= beats+3 })
	require.LessOrEqual(t, float64(commandTotal(t, rdb)-before), 3*max(time.Since(start).Seconds(), 10))
}

func TestAJobCostsLittleMoreWithManyIdleWorkers(t *testing.T) {
	t.Parallel()
	costWith := func(workers int) int {
		rdb := redistest.Start(t).Client()
		q := newQueue[int](t, rdb, "q", queue.Config{})
		in := newInbox[int]()
		for range workers {
			work(t, q, queue.WorkerConfig{Lease: time.Hour}, in.handle)
		}
		redistest.Eventually(t, "the workers to join", func() bool { return stats(t, q).Workers == workers })
		var before int
		for i := range 45 {
			if i == 5 { // by now the lookouts of the start have stood down
				before = commandTotal(t, rdb)
			}
			enqueue(t, q, i)
			in.next(t)
			redistest.Eventually(t, "the acknowledgement", func() bool { return commandCounts(t, rdb)["del"] > i })
		}
		return commandTotal(t, rdb) - before
	}
	require.LessOrEqual(t, costWith(50), 2*costWith(1))
}

func TestAnotherWorkerWatchesWhenTheLookoutIsBusyOrGone(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		in, release := newInbox[int](), make(chan struct{})
		var stops []func()
		var running atomic.Int32
		for range 4 {
			stops = append(stops, work(t, q, queue.WorkerConfig{Concurrency: 1, Lease: time.Hour}, func(ctx context.Context, m *redisbus.Message[int]) error {
				running.Add(1)
				return in.holding(t, release)(ctx, m)
			}))
		}
		for i := range 4 {
			require.NoError(t, rdb.LPush(t.Context(), "q", i).Err())
			in.next(t)
		}
		require.EqualValues(t, 4, running.Load())
		close(release)
		for i, stop := range stops[:3] {
			stop()
			require.NoError(t, rdb.LPush(t.Context(), "q", i).Err())
			require.Equal(t, i, in.next(t).Payload)
		}
	})
}
