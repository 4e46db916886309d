package queue_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

// kill makes dead letters of the n jobs that are ready.
func kill[T any](t *testing.T, q *queue.Queue[T], n int) {
	t.Helper()
	in := newInbox[T]()
	stop := work(t, q, serial, in.answering(queue.Permanent(errBusy)))
	in.payloads(t, n)
	stop()
}

func TestPagesListEveryJobOnceInOrder(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		fill(t, q, 200)
		kill(t, q, 200)
		fill(t, q, 200)
		fill(t, q, 200, queue.Delay(time.Hour))
		for _, state := range []queue.State{queue.Ready, queue.Scheduled, queue.Dead} {
			jobs := list(t, q.Admin(), state)
			require.Len(t, jobs, 200, state)
			for i, job := range jobs {
				require.Equal(t, strconv.Itoa(i), string(job.Payload), state)
			}
			page, next, err := q.Admin().Jobs(t.Context(), state, "", 7)
			require.NoError(t, err)
			require.Equal(t, jobs[:7], page)
			require.NotEmpty(t, next)
		}
	})
}

func TestLargeJobsComeAFewAtATime(t *testing.T) {
	_, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	for range 10 {
		enqueue(t, q, strings.Repeat("x", 1<<20))
	}
	page, _, err := q.Admin().Jobs(t.Context(), queue.Ready, "", 0)
	require.NoError(t, err)
	require.Len(t, page, 1)
	require.Len(t, list(t, q.Admin(), queue.Ready), 10)
}

func TestRedriveAndDeleteDeadLetters(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		admin := q.Admin()
		enqueue(t, q, -1, queue.ID("a"), queue.Key("k"))
		enqueue(t, q, -2, queue.ID("a b"))
		fill(t, q, 450)
		kill(t, q, 452)

		require.NoError(t, admin.DeleteDead(t.Context(), "a b"))
		require.ErrorIs(t, admin.DeleteDead(t.Context(), "a b"), queue.ErrNotFound)
		require.ErrorIs(t, admin.Redrive(t.Context(), "a b"), queue.ErrNotFound)
		for _, id := range []string{"a b", ""} {
			_, err := admin.DeadLetter(t.Context(), id)
			require.ErrorIs(t, err, queue.ErrNotFound)
		}

		enqueue(t, q, -3, queue.Key("k"))
		require.NoError(t, admin.Redrive(t.Context(), "a"))
		in := newInbox[int]()
		stop := work(t, q, queue.WorkerConfig{Concurrency: 1, Lease: time.Hour}, in.handle)
		require.Equal(t, -3, in.next(t).Payload, "a redriven job joins the tail of its key")
		m := in.next(t)
		require.Equal(t, []any{"a", 1}, []any{m.ID, m.Attempt})

		n, err := admin.RedriveAll(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 450, n)
		require.Equal(t, upTo(450), in.payloads(t, 450))
		stop()
		requireTidy(t, rdb)
	})
}

func TestRedriveAllEndsAlthoughJobsDieAgain(t *testing.T) {
	_, rdb := realServer(t)
	q := newQueue[int](t, rdb, "q", queue.Config{})
	fill(t, q, 3000)
	work(t, q, serial, newInbox[int]().answering(queue.Permanent(errBusy)))
	awaitCounts(t, q, counts{dead: 3000})
	n, err := q.Admin().RedriveAll(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 3000, n)
}

func TestDeadLetterCapRemovesIndexAndDataTogether(t *testing.T) {
	_, rdb := realServer(t)
	q := newQueue[int](t, rdb, "q", queue.Config{MaxDead: 100})
	fill(t, q, 10_000)
	kill(t, q, 10_000)

	dead := list(t, q.Admin(), queue.Dead)
	require.Len(t, dead, 100)
	require.Equal(t, "9900", string(dead[0].Payload))
	var memory int64
	for _, key := range rdb.Keys(t.Context(), "*").Val() {
		memory += rdb.MemoryUsage(t.Context(), key).Val()
	}
	require.Less(t, memory, int64(64<<10))

	n, err := q.Admin().DeleteAllDead(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 100, n)
	requireTidy(t, rdb)
}

func TestWorkersAndAge(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		ids := []string{enqueue(t, q, 0, queue.ID("a b")), enqueue(t, q, 1)}
		require.NoError(t, rdb.LPush(t.Context(), "q", "\x1erb1 old "+strconv.FormatInt(time.Now().Add(-time.Hour).UnixMilli(), 10)+"\n2").Err())
		in := newInbox[int]()
		work(t, q, queue.WorkerConfig{Concurrency: 2}, in.holding(t, nil))
		in.payloads(t, 2)

		workers, err := q.Admin().Workers(t.Context())
		require.NoError(t, err)
		require.Len(t, workers, 1)
		require.Equal(t, []any{os.Getpid(), 2, ids}, []any{workers[0].PID, workers[0].Concurrency, workers[0].Jobs})
		require.InDelta(t, time.Hour, stats(t, q).OldestAge, float64(time.Minute))
	})
}

func TestPurgeLeavesActiveJobsAndDeadLetters(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		enqueue(t, q, 0)
		kill(t, q, 1)
		fill(t, q, 300, queue.Key("active"))
		active, err := q.Fetch(t.Context())
		require.NoError(t, err)
		fill(t, q, 300, queue.Key("ready"))
		fill(t, q, 300, queue.Delay(time.Hour), queue.Key("active"))
		enqueue(t, q, 0, queue.ID("a"))

		n, err := q.Admin().Purge(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 900, n)
		require.Equal(t, counts{active: 1, dead: 1}, countsOf(t, q))

		enqueue(t, q, 0, queue.ID("a"), queue.Key("active"))
		require.EqualValues(t, 1, stats(t, q).Blocked, "the active job still holds its key")
		require.NoError(t, active.Done(t.Context(), nil))

		require.NoError(t, q.Admin().Delete(t.Context()))
		requireTidy(t, rdb)
		require.Zero(t, rdb.Exists(t.Context(), keyOf("q", "meta")).Val())
	})
}

func TestQueuesAreListedWhileTheyExist(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		listed := func() []string {
			names, err := queue.Names(t.Context(), rdb)
			require.NoError(t, err)
			return names
		}
		sent := newQueue[int](t, rdb, "sent", queue.Config{})
		enqueue(t, sent, 1)
		collect(t, newQueue[int](t, rdb, "worked", queue.Config{}), serial)
		redistest.Eventually(t, "both to be listed", func() bool { return len(listed()) == 2 })

		require.NoError(t, newQueue[int](t, rdb, "sent", queue.Config{}).Admin().Delete(t.Context()))
		require.Equal(t, []string{"worked"}, listed())
		enqueue(t, sent, 1)
		require.Equal(t, []string{"sent", "worked"}, listed())
	})
}
