package queue_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestShutdownLetsHandlersFinish(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		fill(t, q, 5)
		type key struct{}
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
		defer cancel()
		require.NoError(t, q.Work(ctx, func(ctx context.Context, _ *redisbus.Message[int]) error {
			cancel()
			if ctx.Value(key{}) != "value" {
				return errors.New("the context lost its values")
			}
			return ctx.Err()
		}, serial))
		s := stats(t, q)
		require.Equal(t, queue.Stats{Ready: 4, Done: 1, OldestAge: s.OldestAge}, s)
	})
}

func TestShutdownGivesBackJobsWithoutSpendingAnAttempt(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{MaxAttempts: 1})
		fill(t, q, 3)
		in, causes := newInbox[int](), make(chan error, 1)
		stop := work(t, q, queue.WorkerConfig{Concurrency: 1, Grace: 10 * time.Millisecond}, func(ctx context.Context, m *redisbus.Message[int]) error {
			causes <- in.holding(t, nil)(ctx, m)
			return ctx.Err()
		})
		first := in.next(t)
		stop()
		require.ErrorIs(t, <-causes, queue.ErrShutdown)
		require.Equal(t, counts{ready: 3}, countsOf(t, q))
		require.Equal(t, first, collect(t, q, serial).next(t))
	})
}

func TestShutdownLeavesAStuckHandlersJobToItsLease(t *testing.T) {
	_, rdb := realServer(t)
	log, logs := redistest.Logs(t)
	q := newQueue[int](t, rdb, "q", queue.Config{Logger: log})
	enqueue(t, q, 1)
	in := newInbox[int]()
	stop := work(t, q, queue.WorkerConfig{Grace: time.Millisecond, Lease: shortLease}, func(ctx context.Context, m *redisbus.Message[int]) error {
		return in.holding(t, nil)(context.WithoutCancel(ctx), m)
	})
	id := in.next(t).ID
	stop()
	require.Equal(t, counts{active: 1}, countsOf(t, q))
	require.Equal(t, 1, logs.FilterMessageSnippet("ignore their context").Len())
	require.Equal(t, id, collect(t, q, queue.WorkerConfig{Lease: shortLease}).next(t).ID)
}

func TestStoppingAsAJobArrivesLosesNothing(t *testing.T) {
	for name, cfg := range map[string]queue.Config{"leased": {}, "at most once": {AtMostOnce: true}} {
		t.Run(name, func(t *testing.T) {
			_, rdb := realServer(t)
			q := newQueue[int](t, rdb, "q", cfg)
			in := newInbox[int]()
			for i := range 20 {
				awaitBlocked(t, rdb, 0)
				stop := work(t, q, queue.WorkerConfig{Concurrency: 2}, in.handle)
				awaitBlocked(t, rdb, 2)
				go rdb.LPush(t.Context(), "q", i)
				stop()
				redistest.Eventually(t, "the job to be ready or handled", func() bool { return int(stats(t, q).Ready)+len(in) == i+1 })
				require.Zero(t, stats(t, q).Active)
			}
		})
	}
}

func TestShutdownKeepsAnAtMostOnceJobAsADeadLetter(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{AtMostOnce: true})
		enqueue(t, q, 1)
		in := newInbox[int]()
		stop := work(t, q, queue.WorkerConfig{Concurrency: 1, Grace: time.Millisecond}, in.holding(t, nil))
		in.next(t)
		stop()
		require.Equal(t, counts{dead: 1}, countsOf(t, q))
		require.Equal(t, queue.ErrShutdown.Error(), list(t, q.Admin(), queue.Dead)[0].LastError)
	})
}
