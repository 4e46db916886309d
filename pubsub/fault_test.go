package pubsub_test

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

// recovers waits for rec's gap, and logs how long it took.
func recovers(t *testing.T, rec *recorder, from string) redisbus.Gap {
	t.Helper()
	started := time.Now()
	gap := rec.gap()
	t.Logf("measured: back %v after %s", time.Since(started).Round(time.Millisecond), from)
	return gap
}

func TestSilentLink(t *testing.T) {
	r, proxy, _ := proxiedRig(t)
	channel, pattern := r.listen(pubsub.Channels("a")), r.listen(pubsub.Patterns("b*"))
	proxy.Silence()
	lostAt := time.Now()
	r.publish("a", "lost")

	gap := recovers(t, channel, "the link went silent")
	require.Equal(t, []string{"a"}, gap.Sources)
	require.WithinRange(t, lostAt, gap.From, gap.To)
	require.ErrorContains(t, gap.Cause, "silent")
	require.Equal(t, []string{"b*"}, pattern.gap().Sources)
	require.Equal(t, []string{"a", "b*"}, redistest.Receive(t, r.gaps).Sources)
	r.flows(channel, "a")
	r.flows(pattern, "b")
	require.Equal(t, pubsub.Stats{Received: 2, Gaps: 1, Reconnects: 1, Subscriptions: 2, Connections: 1}, r.Stats())
}

func TestRestartIsOneGap(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var dials atomic.Int64
	r := newRig(t, server.Client(func(o *redis.Options) {
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	}), server.Client())
	rec := r.listen(pubsub.Channels("c"))
	server.Kill()
	killed := time.Now()
	redistest.Eventually(t, "the backoff to reach its cap", func() bool { return dials.Load() > 9 })
	require.Greater(t, time.Since(killed), 500*time.Millisecond, "it backs off")
	require.ErrorContains(t, r.Health(), `channel "c"`)
	require.Error(t, rec.Ping(r.ctx, ""))
	require.Empty(t, rec.gaps, "a gap waits for the recovery")

	server.Restart()
	recovers(t, rec, "Redis returned")
	require.NoError(t, r.Health())
	r.flows(rec, "c")
	require.NoError(t, r.Close(r.ctx))
	require.Len(t, r.gaps, 1)
	require.Empty(t, rec.gaps)
}

func TestGapComesAfterResubscribing(t *testing.T) {
	r, proxy, server := proxiedRig(t)
	proxy.SetDelay(200 * time.Millisecond)
	got := make(chan string, 1)
	r.subscribe(pubsub.Channels("a", "z"), pubsub.Adapt(func(_ context.Context, m *redisbus.Message[string]) error {
		got <- m.Payload
		return nil
	}, pubsub.OnGap(func(ctx context.Context, _ redisbus.Gap) { _, _ = r.pub.Publish(ctx, "z", "from OnGap") })))
	r.publish("z", "right after Subscribe")
	require.Equal(t, "right after Subscribe", redistest.Receive(t, got))
	require.NoError(t, server.Client().ClientKillByFilter(r.ctx, "type", "pubsub").Err())
	require.Equal(t, "from OnGap", redistest.Receive(t, got))
}

func TestKilledConnection(t *testing.T) {
	r, _, server := proxiedRig(t)
	rec := r.listen(pubsub.Channels("c"))
	for range 3 {
		require.NoError(t, server.Client().ClientKillByFilter(r.ctx, "type", "pubsub").Err())
		recovers(t, rec, "CLIENT KILL")
		r.flows(rec, "c")
	}
}

func TestCloseInterruptsAnOutage(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Proxy){"backoff": (*redistest.Proxy).Refuse, "handshake": (*redistest.Proxy).Partition} {
		t.Run(name, func(t *testing.T) {
			r, proxy, _ := proxiedRig(t)
			rec := r.listen(pubsub.Channels("c"))
			fault(proxy)
			proxy.Cut()
			r.awaitUnhealthy()
			pending := make(chan error)
			go func() {
				_, err := r.Subscribe(r.ctx, pubsub.Channels("d"), pubsub.NopListener{}, pubsub.WaitForRedis(time.Hour))
				pending <- err
			}()
			started := time.Now()
			require.NoError(t, r.Close(r.ctx))
			require.Less(t, time.Since(started), 2*time.Second)
			require.ErrorIs(t, redistest.Receive(t, pending), redisbus.ErrClosed)
			require.Len(t, rec.gaps, 1, "the listener still learns that it missed messages")
		})
	}
}

func TestCloseOnASilentLinkReportsAGap(t *testing.T) {
	r, proxy, _ := proxiedRig(t)
	rec := r.listen(pubsub.Channels("c"))
	proxy.Silence()
	require.NoError(t, rec.Close(r.ctx))
	require.Len(t, rec.gaps, 1)
}

func TestCloseHandlesMessagesOnTheirWay(t *testing.T) {
	r, proxy, _ := proxiedRig(t)
	rec := r.listen(pubsub.Channels("c"))
	proxy.SetDelay(50 * time.Millisecond)
	require.NoError(t, r.pub.PublishBatch(r.ctx, "c", numbered("", 100)))
	require.NoError(t, r.Close(r.ctx))
	require.Len(t, rec.messages, 100)
	require.Zero(t, r.Stats().Connections)
	redistest.Eventually(t, "the connection to close", func() bool { return proxy.Connections() == 0 })
}

func TestRedisDownAtFirstStart(t *testing.T) {
	r, proxy, _ := proxiedRig(t)
	proxy.Refuse()
	rec, topic := newRecorder(t), pubsub.Channels("c")
	_, err := r.Subscribe(r.ctx, topic, rec)
	require.ErrorContains(t, err, "refused")
	_, err = r.Subscribe(r.ctx, topic, rec, pubsub.WaitForRedis(time.Second))
	require.ErrorContains(t, err, "within 1s")
	require.ErrorContains(t, err, "refused")

	defer time.AfterFunc(300*time.Millisecond, proxy.Heal).Stop()
	r.subscribe(topic, rec, pubsub.WaitForRedis(time.Minute))
	r.flows(rec, "c")
	require.Empty(t, rec.gaps)
}

func TestCancelledSubscribeLeavesNothing(t *testing.T) {
	r, proxy, _ := proxiedRig(t)
	rec := r.listen(pubsub.Channels("c"))
	proxy.SetDelay(300 * time.Millisecond)
	ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, rec.Add(ctx, pubsub.Channels("d")), context.DeadlineExceeded)
	require.NoError(t, rec.Ping(r.ctx, ""))
	require.Zero(t, r.publish("d", "unheard"))
	require.Equal(t, []pubsub.Topic{pubsub.Channels("c")}, rec.Topics())
}

func TestLongMessageIsNoDeadLink(t *testing.T) {
	r, proxy, _ := proxiedRig(t)
	rec, long := r.listen(pubsub.Channels("c")), strings.Repeat("x", 1<<20)
	proxy.SetRate(len(long) / 5)
	r.publish("c", long)
	require.Len(t, rec.next().Payload, len(long))
	require.Zero(t, r.Stats().Reconnects)
}

func TestDeniedName(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := server.Client()
	allow := func(channels ...any) {
		rules := append([]any{"acl", "setuser", "app", "on", ">pw", "+@pubsub", "resetchannels"}, channels...)
		require.NoError(t, admin.Do(t.Context(), rules...).Err())
	}
	allow("&a", "&b")
	r := newRig(t, server.Client(func(o *redis.Options) { o.Username, o.Password = "app", "pw" }), admin)
	own := make(chan error, 10)
	a := r.listen(pubsub.Channels("a"))
	b := r.listen(pubsub.Channels("b"), pubsub.OnError(func(_ context.Context, _ *redisbus.Meta, err error) { own <- err }))

	_, err := r.Subscribe(r.ctx, pubsub.Channels("b", "secret"), pubsub.NopListener{})
	require.ErrorContains(t, err, `channel "secret": NOPERM`)
	require.ErrorContains(t, a.Add(r.ctx, pubsub.Patterns("s*")), `pattern "s*": NOPERM`)
	r.flows(a, "a")

	allow("&a") // which ends the connection
	require.ErrorContains(t, redistest.Receive(t, own), `channel "b": NOPERM`)
	a.gap()
	r.flows(a, "a")
	require.NoError(t, a.Health())
	require.ErrorContains(t, b.Health(), "NOPERM")

	require.NoError(t, admin.Do(r.ctx, "acl", "setuser", "app", "&b").Err())
	require.Equal(t, []string{"b"}, b.gap().Sources)
	r.flows(b, "b")
	require.NoError(t, r.Health())
	require.Empty(t, own)
	require.Empty(t, r.errors)
}

func TestOwnConnectionsUseTheCallersSettings(t *testing.T) {
	t.Parallel()
	server, trust := redistest.StartTLS(t)
	admin := server.Client()
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "+@all", "allchannels").Err())
	for _, protocol := range []int{2, 3} {
		rdb := redis.NewClient(&redis.Options{
			Addr: "known only to the dialer:1", DB: 3, Protocol: protocol, ClientName: "orders",
			CredentialsProvider: func() (string, string) { return "app", "pw" },
			Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return (&tls.Dialer{Config: trust}).DialContext(ctx, network, server.Addr)
			},
		})
		defer rdb.Close()
		r := newRig(t, rdb, rdb)
		rec := r.listen(pubsub.Channels("c"))
		require.NoError(t, admin.ClientKillByFilter(r.ctx, "type", "pubsub").Err())
		rec.gap()
		r.flows(rec, "c")
		require.NoError(t, rec.Ping(r.ctx, ""))
		require.Regexp(t, `name=orders .*db=3 sub=1 .*user=app`, admin.ClientList(r.ctx).Val())
		require.NoError(t, r.Close(r.ctx))
	}
}

func TestTenThousandChannels(t *testing.T) {
	r, proxy, _ := proxiedRig(t)
	channels, started := numbered("c", 10_000), time.Now()
	rec := r.listen(pubsub.Channels(channels...))
	t.Logf("measured: subscribed in %v", time.Since(started).Round(time.Millisecond))
	proxy.Cut()
	require.Len(t, recovers(t, rec, "a cut").Sources, len(channels))
	r.flows(rec, "c0", "c5000", "c9999")
	require.Less(t, time.Since(started), 30*time.Second)
}
