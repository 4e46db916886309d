package keyspace_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/keyspace"
)

func TestMain(m *testing.M) { redistest.Main(m) }

const setting = "notify-keyspace-events"

// recorder is a Watcher with all that it reports.
type recorder struct {
	*keyspace.Watcher
	t      *testing.T
	events chan keyspace.Event
	gaps   chan redisbus.Gap
	errors chan error
}

func tryWatch(t *testing.T, rdb redis.UniversalClient, cfg keyspace.Config) (r *recorder, err error) {
	t.Helper()
	r = &recorder{t: t, events: make(chan keyspace.Event, 60_000), gaps: make(chan redisbus.Gap, 100), errors: make(chan error, 100)}
	if cfg.Logger == nil {
		cfg.Logger, _ = redistest.Logs(t)
	}
	cfg.OnGap = func(gap redisbus.Gap) { r.gaps <- gap }
	cfg.OnError = func(_ context.Context, _ keyspace.Event, err error) { r.errors <- err }
	r.Watcher, err = keyspace.Watch(redistest.Context(t), rdb, func(_ context.Context, e keyspace.Event) error {
		r.events <- e
		return nil
	}, cfg)
	if err == nil {
		t.Cleanup(func() { require.NoError(t, r.Close(context.Background())) })
	}
	return r, err
}

func watch(t *testing.T, rdb redis.UniversalClient, cfg keyspace.Config) *recorder {
	t.Helper()
	r, err := tryWatch(t, rdb, cfg)
	require.NoError(t, err)
	return r
}

// expect takes the next events, each written as "<type> <key>".
func (r *recorder) expect(events ...string) {
	r.t.Helper()
	for _, want := range events {
		e := redistest.Receive(r.t, r.events)
		require.Equal(r.t, want, fmt.Sprint(e.Type, " ", e.Key))
	}
}

// expectOnly closes the Watcher, and checks all the events that it had left.
func (r *recorder) expectOnly(events ...string) {
	r.t.Helper()
	require.NoError(r.t, r.Close(r.t.Context()))
	require.Len(r.t, r.events, len(events))
	r.expect(events...)
}

func do(t *testing.T, rdb redis.UniversalClient, args ...any) {
	t.Helper()
	require.NoError(t, rdb.Do(t.Context(), args...).Err())
}

func only(types ...keyspace.EventType) keyspace.Config { return keyspace.Config{Events: types} }

func enabling(types ...keyspace.EventType) keyspace.Config {
	return keyspace.Config{Events: types, Enable: true}
}

func TestFiltersWorkWithEitherFormAndOnce(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"KEA", "KA", "EA"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			rdb := redistest.Start(t, "--"+setting, flags).Client()
			const odd = "a*[b]:__:\r\n\x00\xff\\"
			all, byKey := watch(t, rdb, keyspace.Config{}), watch(t, rdb, keyspace.Config{Keys: "user:*"})
			byType := watch(t, rdb, only(keyspace.Del, "setbit", keyspace.Del))
			both := watch(t, rdb, keyspace.Config{Keys: keyspace.Escape(odd), Events: []keyspace.EventType{keyspace.Set}})
			do(t, rdb, "mset", "user:1", 1, odd, 1, "", 1, "aa"+odd[2:], 1)
			do(t, rdb, "setbit", "user:1", 0, 1)
			do(t, rdb, "del", odd)

			all.expectOnly("set user:1", "set "+odd, "set ", "set aa"+odd[2:], "setbit user:1", "del "+odd)
			byKey.expectOnly("set user:1", "setbit user:1")
			byType.expectOnly("setbit user:1", "del "+odd)
			both.expectOnly("set " + odd)
			if flags == "KEA" {
				require.EqualValues(t, 2, byKey.Stats().Received, "the server filters keys")
				require.EqualValues(t, 2, byType.Stats().Received, "the server filters types")
			}
		})
	}
}

func TestDatabases(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--"+setting, "KEA")
	zero, three := server.Client(), server.Client(func(o *redis.Options) { o.DB = 3 })
	own := watch(t, three, keyspace.Config{})
	selected := watch(t, server.Client(func(o *redis.Options) {
		o.OnConnect = func(ctx context.Context, conn *redis.Conn) error { return conn.Select(ctx, 3).Err() }
	}), keyspace.Config{})
	byKey := watch(t, three, keyspace.Config{AllDatabases: true, Keys: "k?"})
	byType := watch(t, three, keyspace.Config{AllDatabases: true, Events: []keyspace.EventType{keyspace.Set}})
	do(t, zero, "mset", "k0", 1, "x__:k0", 1)
	do(t, three, "set", "k3", 1)

	require.Equal(t, keyspace.Event{Key: "k3", Type: keyspace.Set, DB: 3, Node: server.Addr}, redistest.Receive(t, own.events))
	selected.expectOnly("set k3")
	byKey.expectOnly("set k0", "set k3")
	byType.expectOnly("set k0", "set x__:k0", "set k3")
}

func TestEveryWatcherGetsEveryExpiry(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	var watchers []*recorder
	for range 3 {
		watchers = append(watchers, watch(t, rdb, enabling(keyspace.Expired)))
	}
	for range 2 {
		do(t, rdb, "set", "k", 1, "px", 1)
		for _, w := range watchers {
			w.expect("expired k")
		}
	}
}

func TestKeepsUpWithAPipelinedWriter(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	w, pipe := watch(t, rdb, enabling(keyspace.Set)), rdb.Pipeline()
	const keys = 50_000
	for i := range keys {
		pipe.Set(t.Context(), strconv.Itoa(i), 1, 0)
	}
	_, err := pipe.Exec(t.Context())
	require.NoError(t, err)
	redistest.Eventually(t, "every event", func() bool { return len(w.events) == keys })
	require.Empty(t, w.gaps)
}

func TestLateExpiriesStillComeOnce(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	const fill = `for i = 1, ARGV[2] do redis.call('set', ARGV[1] .. i, 1, 'px', ARGV[3]) end return 1`
	for part := range 20 { // a long script would make Redis answer BUSY
		do(t, rdb, "eval", fill, 0, "long"+string(rune('a'+part)), 5000, time.Hour.Milliseconds())
	}
	w := watch(t, rdb, enabling(keyspace.Expired))
	do(t, rdb, "eval", fill, 0, "short", 1000, 1)
	// Redis samples too few keys to find these soon, but reading one removes it.
	redistest.Eventually(t, "the short keys to go", func() bool {
		return rdb.Eval(t.Context(), `for i = 1, 1000 do redis.call('get', 'short' .. i) end return redis.call('dbsize')`, nil).Val() == int64(100_000)
	})
	require.NoError(t, w.Close(t.Context()))
	require.Len(t, w.events, 1000)
}

func TestHandlerMayFailPanicAndClose(t *testing.T) {
	t.Parallel()
	rdb, cfg := redistest.Start(t).Client(), enabling(keyspace.Set)
	errs, self := make(chan error, 3), make(chan *keyspace.Watcher, 1)
	cfg.OnError = func(_ context.Context, e keyspace.Event, err error) { errs <- fmt.Errorf("%s: %w", e.Key, err) }
	w, err := keyspace.Watch(t.Context(), rdb, func(ctx context.Context, e keyspace.Event) error {
		if e.Key == "a" {
			panic("boom")
		}
		return errors.Join((<-self).Close(ctx), errors.New("closed"))
	}, cfg)
	require.NoError(t, err)
	self <- w
	do(t, rdb, "mset", "a", 1, "b", 1)
	require.ErrorContains(t, redistest.Receive(t, errs), "a: panic: boom")
	require.EqualError(t, redistest.Receive(t, errs), "b: closed")
	require.EqualValues(t, 2, w.Stats().Failed)
	require.Error(t, w.Health())
}

func TestWatchSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	mini, rdb := redistest.Mini(t)
	_, err := keyspace.Watch(t.Context(), rdb, nil, keyspace.Config{})
	require.ErrorContains(t, err, "handler is nil")
	_, err = tryWatch(t, rdb, only(""))
	require.ErrorContains(t, err, "event type is empty")
	_, err = tryWatch(t, rdb, enabling())
	require.ErrorIs(t, err, keyspace.ErrDisabled)
	require.ErrorContains(t, err, "miniredis has no keyspace events")
	require.Empty(t, mini.Keys())
	mini.Close()
	_, err = tryWatch(t, rdb, keyspace.Config{})
	require.ErrorContains(t, err, "refused")
}

// expire lets 300 keys expire, and checks that each gives w one event.
func expire(t *testing.T, rdb redis.UniversalClient, w *recorder, prefix string) (nodes map[string]bool) {
	t.Helper()
	var want, got []string
	for i := range 300 {
		want = append(want, prefix+strconv.Itoa(i))
		require.NoError(t, rdb.Set(t.Context(), want[i], 1, 10*time.Millisecond).Err())
	}
	nodes = map[string]bool{}
	for range want {
		e := redistest.Receive(t, w.events)
		got, nodes[e.Node] = append(got, e.Key), true
	}
	require.ElementsMatch(t, want, got)
	return nodes
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 1)
	w := watch(t, cluster.Client(), enabling(keyspace.Expired))
	follows := func(master *redistest.Server) {
		t.Helper()
		const channel = "__keyevent@0__:expired"
		rdb := master.Client()
		redistest.Eventually(t, "a subscriber on the new master", func() bool { return rdb.PubSubNumSub(t.Context(), channel).Val()[channel] == 1 })
		redistest.Receive(t, w.gaps)
	}
	require.Len(t, expire(t, cluster.Client(), w, "a"), 3)
	require.Equal(t, 3, w.Stats().Connections, "replicas are left out")

	promoted := cluster.Failover(cluster.Masters()[0])
	follows(promoted)
	require.Contains(t, expire(t, cluster.Client(), w, "b"), promoted.Addr)

	added := cluster.AddMaster()
	cluster.MoveSlot("c0", added)
	follows(added)
	require.Contains(t, expire(t, cluster.Client(), w, "c"), added.Addr)

	cluster.AwaitSettled()
	promoted.Kill()
	follows(cluster.AwaitNewMaster(promoted))
	require.Len(t, expire(t, cluster.Client(), w, "c"), 4)
	redistest.Eventually(t, "one connection a master", func() bool { return w.Stats().Connections == 4 && w.Health() == nil })
	w.expectOnly()
}

func TestSentinelPromotesAnUnconfiguredReplica(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	w := watch(t, deployment.Client(), enabling(keyspace.Expired))
	promoted := deployment.Failover()
	redistest.Receive(t, w.gaps)
	require.Equal(t, map[string]bool{promoted.Addr: true}, expire(t, promoted.Client(), w, "k"))
}
