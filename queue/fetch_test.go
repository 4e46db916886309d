package queue_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestFetch(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[order](t, rdb, "q", queue.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		_, err := newQueue[order](t, rdb, "empty", queue.Config{}).Fetch(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		require.NoError(t, rdb.LPush(t.Context(), "q", "not JSON").Err())
		id := enqueue(t, q, order{ID: 1})
		d, err := q.Fetch(redistest.Context(t))
		require.NoError(t, err)
		require.Equal(t, []any{id, order{ID: 1}, 1}, []any{d.ID, d.Payload, d.Attempt})
		awaitCounts(t, q, counts{active: 1, dead: 1})
		require.NoError(t, d.Context().Err())
		require.NoError(t, d.Done(t.Context(), queue.RetryAfter(50*time.Millisecond, errBusy)))
		require.Error(t, d.Context().Err())
		require.ErrorContains(t, d.Done(t.Context(), nil), "settled already")

		d, err = q.Fetch(redistest.Context(t))
		require.NoError(t, err)
		require.Equal(t, []any{id, 2}, []any{d.ID, d.Attempt})
		require.NoError(t, d.Done(t.Context(), nil))
		require.Equal(t, counts{dead: 1}, countsOf(t, q))
	})
}

func TestFetchedJobGoesBackWhenDroppedOrTimedOut(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		enqueue(t, q, 1)
		_, err := q.Fetch(t.Context())
		require.NoError(t, err)
		redistest.Eventually(t, "the dropped job to go back", func() bool {
			runtime.GC()
			return countsOf(t, q) == counts{ready: 1}
		})

		d, err := newQueue[int](t, rdb, "q", queue.Config{Timeout: 10 * time.Millisecond, MaxAttempts: 1}).Fetch(t.Context())
		require.NoError(t, err)
		awaitCounts(t, q, counts{dead: 1})
		require.ErrorIs(t, d.Done(t.Context(), nil), queue.ErrTimeout)
	})
}
