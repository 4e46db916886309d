package keyspace_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/keyspace"
)

func requireFlags(t *testing.T, rdb *redis.Client, want string) {
	t.Helper()
	require.ElementsMatch(t, []rune(want), []rune(rdb.ConfigGet(t.Context(), setting).Val()[setting]))
}

// restricted returns a client of a user who has all rights but those in rules.
func restricted(t *testing.T, server *redistest.Server, rules ...any) *redis.Client {
	t.Helper()
	do(t, server.Client(), append([]any{"acl", "setuser", "app", "on", ">pw", "~*", "allchannels", "+@all"}, rules...)...)
	return server.Client(func(o *redis.Options) { o.Username, o.Password = "app", "pw" })
}

func TestMissingFlagsGiveTheExactCommand(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	for _, c := range []struct {
		before string
		cfg    keyspace.Config
		want   string
	}{
		{"", keyspace.Config{}, "EA"},
		{"", keyspace.Config{Keys: "k*"}, "KA"},
		{"", only(keyspace.Expired), "Ex"},
		{"Kl", only(keyspace.Expired, keyspace.HSet), "lKxh"},
		{"x", only(keyspace.Expired), "xE"},
		{"KA", only(keyspace.KeyMiss), "KmA"},
	} {
		do(t, rdb, "config", "set", setting, c.before)
		_, err := tryWatch(t, rdb, c.cfg)
		require.ErrorIs(t, err, keyspace.ErrDisabled)
		require.ErrorContains(t, err, "run CONFIG SET "+setting+" "+c.want+",")
		requireFlags(t, rdb, c.before)

		c.cfg.Enable = true
		watch(t, rdb, c.cfg).expectOnly()
		requireFlags(t, rdb, c.want)
	}
}

func TestFlagsThatConfigGetHides(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--"+setting, "EA")
	rdb := server.Client()
	_, err := tryWatch(t, rdb, only(keyspace.NewKey))
	require.ErrorIs(t, err, keyspace.ErrDisabled)
	w, err := tryWatch(t, rdb, enabling(keyspace.NewKey))
	if !server.AtLeast(7, 0) {
		require.ErrorContains(t, err, "which Enable could not")
		return
	}
	require.NoError(t, err)
	watch(t, rdb, only(keyspace.NewKey))
	watch(t, rdb, enabling(keyspace.KeyMiss))
	do(t, rdb, "set", "k", 1)
	w.expectOnly("new k")
}

func TestWatchersEnableAtOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	rdb := server.Client()
	watchers := []*recorder{watch(t, rdb, enabling(keyspace.Set)), watch(t, rdb, enabling(keyspace.Del))}
	server.Restart()
	for _, w := range watchers {
		redistest.Receive(t, w.gaps)
	}
	redistest.Eventually(t, "both watchers' flags", func() bool {
		return rdb.ConfigGet(t.Context(), setting).Val()[setting] == "g$E" && watchers[0].Health() == nil && watchers[1].Health() == nil
	})
	do(t, rdb, "set", "k", 1)
	watchers[0].expect("set k")
}

func TestFlagsLostLaterAreReported(t *testing.T) {
	t.Parallel()
	for name, wipe := range map[string]func(*redistest.Server){
		"restart":    (*redistest.Server).Restart,
		"CONFIG SET": func(s *redistest.Server) { s.Client().ConfigSet(t.Context(), setting, "") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			rdb := server.Client()
			do(t, rdb, "config", "set", setting, "E$")
			w := watch(t, rdb, only(keyspace.Set))
			wipe(server)
			require.ErrorIs(t, redistest.Receive(t, w.errors), keyspace.ErrDisabled)
			require.ErrorIs(t, w.Health(), keyspace.ErrDisabled)

			do(t, rdb, "config", "set", setting, "E$")
			redistest.Receive(t, w.gaps)
			do(t, rdb, "set", "k", 1)
			w.expectOnly("set k")
			require.Empty(t, w.errors)
		})
	}
}

func TestWithoutConfig(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flags string
		cfg   keyspace.Config
		works bool
	}{
		{"KEA", keyspace.Config{}, true},
		{"Kx", enabling(keyspace.Expired), true},
		{"Ex", keyspace.Config{Keys: "k", Events: []keyspace.EventType{keyspace.Expired}}, true},
		{"KEl", enabling(keyspace.Expired), false},
		{"Ex", only(keyspace.Expired, keyspace.ZAdd), false},
	} {
		rdb := redistest.Start(t, "--"+setting, c.flags, "--rename-command", "CONFIG", "").Client()
		w, err := tryWatch(t, rdb, c.cfg)
		require.Zero(t, rdb.DBSize(t.Context()).Val(), "the probe leaves no key")
		if !c.works {
			require.ErrorIs(t, err, keyspace.ErrDisabled)
			require.ErrorContains(t, err, "provider's settings")
			continue
		}
		require.NoError(t, err)
		watch(t, rdb, c.cfg) // whose probe w must not report
		do(t, rdb, "set", "k", 1, "px", 1)
		if len(c.cfg.Events) == 0 {
			w.expect("set k", "expire k")
		}
		w.expect("expired k")
	}
}

func TestWithoutConfigOrWrites(t *testing.T) {
	t.Parallel()
	server, cfg := redistest.Start(t, "--"+setting, "E$"), only(keyspace.Set)
	log, logs := redistest.Logs(t)
	cfg.Logger = log
	w := watch(t, restricted(t, server, "-config", "-@write"), cfg)
	require.Equal(t, 1, logs.FilterMessageSnippet("cannot tell").Len())
	do(t, server.Client(), "set", "k", 1)
	w.expectOnly("set k")
}

func TestProbeReachesEveryMaster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0, "--"+setting, "Ex")
	for _, node := range cluster.Nodes {
		restricted(t, node, "-config")
	}
	rdb := cluster.Client(func(o *redis.ClusterOptions) { o.Username, o.Password = "app", "pw" })
	watch(t, rdb, only(keyspace.Expired)).expectOnly()
	do(t, cluster.Nodes[1].Client(), "config", "set", setting, "")
	_, err := tryWatch(t, rdb, only(keyspace.Expired))
	require.ErrorContains(t, err, "off on "+cluster.Nodes[1].Addr)
}
