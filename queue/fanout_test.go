package queue_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestEveryGroupGetsEveryEventOnce(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		f, groups := newFanout[int](t, rdb, queue.Config{}, "inventory", "points")
		inventory, points := groups[0], groups[1]
		shared := newInbox[int]()
		for range 2 {
			work(t, inventory, serial, func(ctx context.Context, m *redisbus.Message[int]) error {
				if m.Attempt == 1 && m.Payload%10 == 0 {
					return errBusy
				}
				return shared.handle(ctx, m)
			})
		}
		ids, err := f.PublishBatch(t.Context(), upTo(100))
		require.NoError(t, err)
		require.ElementsMatch(t, upTo(100), shared.payloads(t, 100))
		awaitCounts(t, inventory, counts{})
		require.Empty(t, shared)

		require.Equal(t, counts{ready: 100}, countsOf(t, points), "the offline group keeps each event, and none of the retries")
		in := collect(t, points, serial)
		for i, id := range ids {
			m := in.next(t)
			require.Equal(t, []any{i, id, 1, "{paid}:points"}, []any{m.Payload, m.ID, m.Attempt, m.Source})
		}
	})
}

func TestGroupsComeAndGo(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		f, _ := newFanout[int](t, rdb, queue.Config{})
		_, err := f.Publish(t.Context(), 1, queue.ID("a"))
		require.ErrorIs(t, err, queue.ErrNoGroups)

		_, groups := newFanout[int](t, rdb, queue.Config{}, "b}{", "a", "a")
		_, err = f.PublishJobs(t.Context(), []queue.Job[int]{{Options: []queue.Option{queue.ID("a"), queue.Key("k")}}, {Options: []queue.Option{queue.Key("k")}}})
		require.NoError(t, err)
		names, err := f.Groups(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{"a", "b}{"}, names)
		names, err = queue.FanoutNames(t.Context(), rdb)
		require.NoError(t, err)
		require.Equal(t, []string{"paid"}, names)

		require.NoError(t, f.RemoveGroup(t.Context(), "b}{"))
		_, err = f.Publish(t.Context(), 2)
		require.NoError(t, err)
		require.Equal(t, []counts{{}, {ready: 3}}, []counts{countsOf(t, groups[0]), countsOf(t, groups[1])})

		require.NoError(t, f.RemoveGroup(t.Context(), "a"))
		requireTidy(t, rdb)
		require.Zero(t, rdb.Exists(t.Context(), "redisbus:queues", "redisbus:fanouts").Val())
	})
}

func TestFanoutDeduplicatesOnceForAllGroups(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		f, groups := newFanout[int](t, rdb, queue.Config{DedupWindow: time.Millisecond}, "fast", "slow")
		publish := func() error {
			_, err := f.Publish(t.Context(), 1, queue.ID("a"))
			return err
		}
		require.NoError(t, publish())
		collect(t, groups[0], serial).next(t)
		awaitCounts(t, groups[0], counts{})
		require.Equal(t, time.Duration(-1), rdb.PTTL(t.Context(), "redisbus:{paid}:fanout:id:a").Val())
		require.ErrorIs(t, publish(), queue.ErrDuplicate, "it is live in the slow group")

		collect(t, groups[1], serial).next(t)
		redistest.Eventually(t, "the ID to be free", func() bool { return publish() == nil })
	})
}

func TestFanoutCancelsAndRefusesForAllGroupsOrNone(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		f, groups := newFanout[int](t, rdb, queue.Config{MaxLen: 1}, "up", "down")
		id, err := f.Publish(t.Context(), 1, queue.Delay(time.Hour))
		require.NoError(t, err)
		requireCancel(t, f.Cancel, id, queue.Cancelled)

		id, err = f.Publish(t.Context(), 2, queue.Delay(time.Millisecond))
		require.NoError(t, err)
		require.Equal(t, 2, collect(t, groups[0], serial).next(t).Payload)
		awaitCounts(t, groups[0], counts{})
		requireCancel(t, f.Cancel, id, queue.AlreadyStarted)

		_, err = f.Publish(t.Context(), 3)
		require.ErrorIs(t, err, queue.ErrFull)
		require.Equal(t, counts{scheduled: 1}, countsOf(t, groups[1]))
		require.Equal(t, queue.Stats{Done: 1, Workers: 1}, stats(t, groups[0]))
	})
}

func TestEverythingWorksInCluster(t *testing.T) {
	t.Parallel()
	rdb := redistest.StartCluster(t, 3, 0).Client()
	cfg := queue.Config{MaxAttempts: 2, RateLimit: 1000, MaxLen: 100, MaxDead: 10}
	f, queues := newFanout[int](t, rdb, cfg, "a", "b")
	for _, name := range []string{"plain", "open{brace", "x{tag}y}", "{tag}", "é *"} {
		queues = append(queues, newQueue[int](t, rdb, name, cfg))
	}
	jobs := []queue.Job[int]{
		{Payload: 0, Options: []queue.Option{queue.Key("k"), queue.ID("first")}},
		{Payload: 1, Options: []queue.Option{queue.Key("k"), queue.Delay(time.Millisecond)}},
		{Payload: -1},
		{Payload: 9, Options: []queue.Option{queue.Delay(time.Hour), queue.ID("never")}},
	}
	_, err := f.PublishJobs(t.Context(), jobs)
	require.NoError(t, err)
	requireCancel(t, f.Cancel, "never", queue.Cancelled)
	for _, q := range queues[2:] {
		_, err := q.EnqueueJobs(t.Context(), jobs)
		require.NoError(t, err)
		requireCancel(t, q.Cancel, "never", queue.Cancelled)
	}

	var bindings []queue.Binding
	for _, q := range queues {
		bindings = append(bindings, q.Bind(func(_ context.Context, m *redisbus.Message[int]) error {
			if m.Payload < 0 {
				return errBusy
			}
			return nil
		}))
	}
	_, stop := run(t, queue.WorkerConfig{Lease: time.Hour}, bindings...)
	for _, q := range queues {
		awaitCounts(t, q, counts{dead: 1})
	}
	stop()

	names, err := queue.Names(t.Context(), rdb)
	require.NoError(t, err)
	require.Len(t, names, len(queues))
	for _, name := range names {
		admin, err := queue.NewAdmin(rdb, name)
		require.NoError(t, err)
		require.Equal(t, queue.Stats{Dead: 1, Done: 2, Failed: 2}, stats(t, admin))
		require.NoError(t, admin.Redrive(t.Context(), list(t, admin, queue.Dead)[0].ID))
		require.NoError(t, admin.Pause(t.Context()))
		require.NoError(t, admin.Delete(t.Context()))
		require.Equal(t, queue.Stats{}, stats(t, admin))
	}
}

func TestWorkerSaysWhenItsGroupIsNoLongerRegistered(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		log, logs := redistest.Logs(t)
		f, groups := newFanout[int](t, rdb, queue.Config{Logger: log}, "mail")
		pool, _ := run(t, queue.WorkerConfig{Lease: time.Second}, groups[0].Bind(newInbox[int]().handle))
		redistest.Eventually(t, "health", func() bool { return pool.Health() == nil })

		require.NoError(t, rdb.FlushAll(t.Context()).Err())
		redistest.Eventually(t, "the loss to be noticed", func() bool { return strings.Contains(fmt.Sprint(pool.Health()), "no longer registered") })
		require.NotZero(t, logs.FilterMessageSnippet("cut off from its fan-out").Len())
		_, err := f.Group(t.Context(), "mail")
		require.NoError(t, err)
		redistest.Eventually(t, "health", func() bool { return pool.Health() == nil })
	})
}
