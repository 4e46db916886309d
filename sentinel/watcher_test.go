package sentinel_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/sentinel"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// recorder is a Watcher with all that it reports.
type recorder struct {
	*sentinel.Watcher
	t    *testing.T
	gaps chan redisbus.Gap

	mu     sync.Mutex
	events []sentinel.Event
}

func watch(t *testing.T, addrs []string, cfg sentinel.Config) *recorder {
	t.Helper()
	r := &recorder{t: t, gaps: make(chan redisbus.Gap, 100)}
	cfg.Logger, _ = redistest.Logs(t)
	cfg.OnGap = func(gap redisbus.Gap) { r.gaps <- gap }
	var err error
	r.Watcher, err = sentinel.Watch(redistest.Context(t), addrs, func(_ context.Context, e sentinel.Event) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, e)
		return nil
	}, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close(context.Background())) })
	return r
}

// await returns the events of a type, once there are at least n.
func (r *recorder) await(n int, eventType sentinel.EventType) (events []sentinel.Event) {
	r.t.Helper()
	redistest.Eventually(r.t, string(eventType), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		events = slices.DeleteFunc(slices.Clone(r.events), func(e sentinel.Event) bool { return e.Type != eventType })
		return len(events) >= n
	})
	return events
}

// requireOneSwitch checks that the switch came, and outwaits any repeat.
func (r *recorder) requireOneSwitch(name string, from, to *redistest.Server) {
	r.t.Helper()
	e := r.await(1, sentinel.SwitchMaster)[0]
	require.Equal(r.t, []string{name, from.Addr, to.Addr}, []string{e.Master, e.OldAddr, e.Addr})
	addr, _ := r.Master(name)
	require.Equal(r.t, to.Addr, addr)
	require.Never(r.t, func() bool { return len(r.await(1, sentinel.SwitchMaster)) > 1 }, 2500*time.Millisecond, 100*time.Millisecond)
}

func TestFailoverByKill(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	w, old := watch(t, deployment.Addrs(), sentinel.Config{}), deployment.Master()
	addr, ok := w.Master(deployment.MasterName)
	require.True(t, ok)
	require.Equal(t, old.Addr, addr)
	_, ok = w.Master("another")
	require.False(t, ok)

	old.Kill()
	promoted := deployment.AwaitNewMaster(old)
	w.requireOneSwitch(deployment.MasterName, old, promoted)
	odown := w.await(1, sentinel.ODown)[0]
	require.Equal(t, []string{deployment.MasterName, old.Addr}, []string{odown.Master, odown.Addr})
	require.Contains(t, odown.Detail, "#quorum")
	require.Contains(t, deployment.Addrs(), w.await(2, sentinel.SDown)[0].Sentinel)
	require.Equal(t, promoted.Addr, w.await(1, sentinel.PromotedReplica)[0].Addr)
	require.Equal(t, sentinel.RoleReplica, w.await(1, sentinel.NewReplica)[0].Role)
	require.Regexp(t, `^\d+$`, w.await(1, sentinel.NewEpoch)[0].Raw)
	w.await(1, "+failover-state-select-slave")
	require.Empty(t, w.gaps)
}

func TestFailoverAndBack(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	w, first := watch(t, deployment.Addrs(), sentinel.Config{}), deployment.Master()
	second := deployment.Failover()
	w.requireOneSwitch(deployment.MasterName, first, second)
	deployment.AwaitSettled()
	deployment.Failover()
	back := w.await(2, sentinel.SwitchMaster)[1]
	require.Equal(t, []string{second.Addr, first.Addr}, []string{back.OldAddr, back.Addr})
	require.NoError(t, w.Close(t.Context()))
	require.Len(t, w.await(2, sentinel.SwitchMaster), 2)
}

func TestFailoverAndBackWhileCutOff(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	proxy := redistest.NewProxy(t, deployment.Addrs()[0])
	w, master := watch(t, []string{proxy.Addr}, sentinel.Config{}), deployment.Master()
	proxy.Partition()
	deployment.Failover()
	deployment.AwaitSettled()
	deployment.Failover()
	proxy.Heal()
	w.requireOneSwitch(deployment.MasterName, master, master)
}

func TestSwitchWhileCutOffAndFirstAddressDead(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	var (
		proxies []*redistest.Proxy
		addrs   []string
	)
	for _, addr := range deployment.Addrs() {
		proxy := redistest.NewProxy(t, addr)
		proxies, addrs = append(proxies, proxy), append(addrs, proxy.Addr)
	}
	proxies[0].Refuse()
	w, old := watch(t, addrs, sentinel.Config{}), deployment.Master()
	require.NoError(t, w.Health())

	proxies[1].Partition()
	proxies[2].Partition()
	promoted := deployment.Failover()
	redistest.Eventually(t, "the fault to be noticed", func() bool { return w.Health() != nil })
	for _, proxy := range proxies {
		proxy.Heal()
	}
	w.requireOneSwitch(deployment.MasterName, old, promoted)
	missed := map[string]bool{}
	for len(missed) < len(addrs) {
		missed[redistest.Receive(t, w.gaps).Sources[0]] = true
	}
	require.Contains(t, missed, addrs[0])
	require.NoError(t, w.Health())
	require.Equal(t, 3, w.Stats().Connections)
}

func TestHandlerMayClose(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	self, errs := make(chan *sentinel.Watcher, 1), make(chan error, 100)
	w, err := sentinel.Watch(t.Context(), deployment.Addrs(), func(ctx context.Context, _ sentinel.Event) error {
		w := <-self
		self <- w
		return errors.Join(w.Close(ctx), errors.New("closed"))
	}, sentinel.Config{OnError: func(_ context.Context, _ sentinel.Event, err error) { errs <- err }})
	require.NoError(t, err)
	self <- w
	require.NoError(t, deployment.Sentinels[0].Client().Do(t.Context(), "sentinel", "set", deployment.MasterName, "quorum", 2).Err())
	require.EqualError(t, redistest.Receive(t, errs), "closed")
	require.Error(t, w.Health())
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	server, trust := redistest.StartTLSSentinel(t)
	admin, master := server.Client(), redistest.Start(t)
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "+@all", "allchannels").Err())
	_, err := sentinel.Watch(t.Context(), []string{server.Addr}, func(context.Context, sentinel.Event) error { return nil },
		sentinel.Config{Username: "app", Password: "wrong", TLSConfig: trust, Logger: zap.NewNop()})
	require.ErrorContains(t, err, "WRONGPASS")

	w := watch(t, []string{server.Addr}, sentinel.Config{Username: "app", Password: "pw", TLSConfig: trust})
	require.Contains(t, admin.ClientList(t.Context()).Val(), "user=app")
	host, port, _ := net.SplitHostPort(master.Addr)
	require.NoError(t, admin.Do(t.Context(), "sentinel", "monitor", "added", host, port, 1).Err())
	require.Equal(t, "quorum 1", w.await(1, "+monitor")[0].Detail)
	redistest.Eventually(t, "the new master", func() bool {
		addr, _ := w.Master("added")
		return addr == master.Addr
	})
}

func TestWatchSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	data, dead := redistest.Start(t), redistest.Start(t)
	dead.Kill()
	log, _ := redistest.Logs(t)
	for want, addrs := range map[string][]string{
		"no address":  nil,
		"host:port":   {"redis://:secret@127.0.0.1:1"},
		"no sentinel": {data.Addr},
		"refused":     {dead.Addr},
	} {
		_, err := sentinel.Watch(t.Context(), addrs, func(context.Context, sentinel.Event) error { return nil }, sentinel.Config{Logger: log})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := sentinel.Watch(t.Context(), []string{data.Addr}, nil, sentinel.Config{})
	require.ErrorContains(t, err, "handler is nil")
}

func TestDiscovery(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	master, hellos, errs := deployment.Master(), make(chan sentinel.Hello, 1000), make(chan error, 1)
	d, err := sentinel.Discover(t.Context(), deployment.Client(), sentinel.DiscoveryConfig{
		OnHello: func(_ context.Context, h sentinel.Hello) error { hellos <- h; return nil },
		OnError: func(_ context.Context, _ sentinel.Hello, err error) { errs <- err },
	})
	require.NoError(t, err)
	defer d.Close(t.Context())
	hello := redistest.Receive(t, hellos)
	require.Equal(t, []string{deployment.MasterName, master.Addr}, []string{hello.Master, hello.MasterAddr})
	require.NoError(t, master.Client().Publish(t.Context(), "__sentinel__:hello", "junk").Err())
	require.ErrorContains(t, redistest.Receive(t, errs), "1 fields")

	redistest.Eventually(t, "three sentinels", func() bool { return len(d.Sentinels()) == 3 })
	dead := deployment.Sentinels[0]
	dead.Kill()
	heard := map[string]time.Time{}
	redistest.Eventually(t, "the dead one to fall behind", func() bool {
		for _, peer := range d.Sentinels() {
			heard[peer.Addr] = peer.LastHeard
		}
		return heard[deployment.Sentinels[1].Addr].Sub(heard[dead.Addr]) > 3*time.Second
	})
	require.Len(t, d.Sentinels(), 3)
	require.NoError(t, d.Health())
	require.Greater(t, d.Stats().Received, uint64(3))
}
