package queue_test

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/queue"
)

// TestVersion1StillOpens loads what version 1 of the storage format leaves in
// Redis, with a job in every state, and drains it. Never change the fixture: a
// new version gets a new one.
func TestVersion1StillOpens(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		fixture, err := os.ReadFile("testdata/format-v1.json")
		require.NoError(t, err)
		var commands [][]any
		require.NoError(t, json.Unmarshal(fixture, &commands))
		for _, command := range commands {
			require.NoError(t, rdb.Do(t.Context(), command...).Err(), command)
		}

		names, err := queue.Names(t.Context(), rdb)
		require.NoError(t, err)
		require.Equal(t, []string{"jobs", "{paid}:a", "{paid}:b"}, names)
		q := newQueue[string](t, rdb, "jobs", queue.Config{})
		s := stats(t, q)
		require.Equal(t, queue.Stats{Ready: 5, Blocked: 1, Active: 3, Scheduled: 3, Dead: 2, Done: 2, Failed: 2, Paused: true, OldestAge: s.OldestAge}, s)

		dead, err := q.Admin().DeadLetter(t.Context(), "dead one")
		require.NoError(t, err)
		require.Equal(t, []any{"dead", 1, "no luck", "v 1"}, []any{string(dead.Payload), dead.Attempts, dead.LastError, dead.Headers["h"]})
		_, err = q.Enqueue(t.Context(), "again", queue.ID("unique"))
		require.ErrorIs(t, err, queue.ErrDuplicate)
		requireCancel(t, q.Cancel, "far off", queue.Cancelled)
		_, err = q.Admin().RedriveAll(t.Context())
		require.NoError(t, err)
		require.NoError(t, q.Admin().Resume(t.Context()))

		f, groups := newFanout[string](t, rdb, queue.Config{}, "a", "b")
		_, err = f.Publish(t.Context(), "again", queue.ID("event"))
		require.ErrorIs(t, err, queue.ErrDuplicate)

		var handled []string
		attempts := map[string]int{}
		record := func(_ context.Context, m *redisbus.Message[string]) error {
			handled, attempts[m.Source+" "+m.Payload] = append(handled, m.Payload), m.Attempt
			return nil
		}
		_, stop := run(t, queue.WorkerConfig{Concurrency: 1, Lease: time.Second}, q.Bind(record), groups[0].Bind(record), groups[1].Bind(record))
		awaitCounts(t, q, counts{dead: 1})
		awaitCounts(t, groups[0], counts{})
		awaitCounts(t, groups[1], counts{})
		stop()

		require.Equal(t, map[string]int{
			"jobs ready": 1, "jobs bare": 1, "jobs unique": 1, "jobs crashed before": 1, "jobs delayed": 1, "jobs retrying": 2, "jobs dead": 1,
			"jobs active head": 1, "jobs behind the head": 1, "jobs active bare": 1, "jobs on trial": 1,
			"{paid}:a event": 1, "{paid}:b event": 1,
		}, attempts)
		require.Len(t, handled, len(attempts))
		require.Less(t, slices.Index(handled, "active head"), slices.Index(handled, "behind the head"))
		require.Equal(t, "\x1erb9 from the future", string(list(t, q.Admin(), queue.Dead)[0].Payload))
		_, err = q.Admin().DeleteAllDead(t.Context())
		require.NoError(t, err)
		requireTidy(t, rdb)
	})
}
