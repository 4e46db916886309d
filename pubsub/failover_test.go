package pubsub_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

// publishOn waits until a message published on one server has a receiver there.
func publishOn(r *rig, server *redistest.Server, channel, text, since string) {
	r.t.Helper()
	rdb, started := server.Client(), time.Now()
	redistest.Eventually(r.t, "a subscriber on "+server.Addr, func() bool { return rdb.PubSubNumSub(r.ctx, channel).Val()[channel] == 1 })
	r.t.Logf("measured: on the new master %v after %s", time.Since(started).Round(time.Millisecond), since)
	require.NoError(r.t, rdb.Publish(r.ctx, channel, text).Err())
}

func TestSentinelPlannedFailover(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	r := newRig(t, deployment.Client(), deployment.Client())
	rec := r.listen(pubsub.Channels("c"))
	for i, step := range []string{"a planned failover", "failing back"} {
		if i > 0 {
			deployment.AwaitSettled()
		}
		publishOn(r, deployment.Failover(), "c", step, step)
		rec.expect(step)
		require.ErrorContains(t, rec.gap().Cause, "master has changed", "it did not wait for the old socket to fail")
	}
}

func TestSentinelMasterKilled(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	r := newRig(t, deployment.Client(), deployment.Client())
	rec, old := r.listen(pubsub.Channels("c")), deployment.Master()
	old.Kill()
	publishOn(r, deployment.AwaitNewMaster(old), "c", "after", "kill -9")
	rec.expect("after")
	rec.gap()
	r.flows(rec, "c")
}

func TestSentinelGoesSilent(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	proxy := redistest.NewProxy(t, deployment.Addrs()[0])
	var silenced atomic.Bool
	rdb := deployment.Client(func(o *redis.FailoverOptions) {
		o.ReadTimeout, o.MaxRetries = 2500*time.Millisecond, -1 // longer than a Link waits for a dial
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr == deployment.Addrs()[0] {
				addr = proxy.Addr
			} else if !silenced.Load() && slices.Contains(deployment.Addrs(), addr) {
				return nil, errors.New("only the first sentinel may be chosen")
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	})
	r := newRig(t, rdb, deployment.Client())
	rec := r.listen(pubsub.Channels("c"))
	proxy.Partition()
	defer proxy.Heal()
	silenced.Store(true)
	since := time.Now()
	publishOn(r, deployment.Failover(), "c", "after", "a failover with a silent sentinel")
	rec.expect("after")
	require.Less(t, rec.gap().From, since)
}

func TestFirstSubscribeOutlastsASilentSentinel(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	deployment.Sentinels[1].Freeze()
	defer deployment.Sentinels[1].Thaw()
	r := newRig(t, deployment.Client(), deployment.Nodes[0].Client())
	r.flows(r.listen(pubsub.Channels("c")), "c")
}

func TestReplicaOnlyStaysOnItsReplica(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 2)
	var dials atomic.Int32
	rdb := deployment.Client(func(o *redis.FailoverOptions) {
		o.ReplicaOnly = true
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			// Take turns, so that both replicas are surely met.
			if !slices.Contains(deployment.Addrs(), addr) {
				addr = deployment.Nodes[1+dials.Add(1)%2].Addr
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	})
	r := newRig(t, rdb, deployment.Client())
	rec := r.listen(pubsub.Channels("c"))
	redistest.Eventually(t, "both replicas to be dialed twice", func() bool { return dials.Load() >= 4 })
	r.flows(rec, "c")
	require.Empty(t, rec.gaps)
}

func needShards(t *testing.T) {
	t.Helper()
	if !redistest.Start(t).AtLeast(7, 0) {
		t.Skip("shard channels need Redis 7.0")
	}
}

// through makes a cluster client reach one node by way of a proxy.
func through(proxy *redistest.Proxy, node *redistest.Server) func(*redis.ClusterOptions) {
	return func(o *redis.ClusterOptions) {
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr == node.Addr {
				addr = proxy.Addr
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	}
}

func TestClusterShardChannels(t *testing.T) {
	t.Parallel()
	needShards(t)
	cluster := redistest.StartCluster(t, 3, 1)
	r := newRig(t, cluster.Client(), cluster.Client())
	r.pub = newPublisher[string](t, cluster.Client(), pubsub.PublisherConfig{Sharded: true})
	channels := numbered("shard", 9)
	rec := r.listen(pubsub.Shards(channels...))
	require.Equal(t, 3, r.Stats().Connections)
	r.flows(rec, channels...)
	followed := func(change string) {
		t.Helper()
		require.Contains(t, recovers(t, rec, change).Sources, "shard0")
		require.EqualValues(t, 1, cluster.MasterFor("shard0").Client().PubSubShardNumSub(r.ctx, "shard0").Val()["shard0"])
		r.flows(rec, channels...)
		require.Empty(t, rec.gaps)
	}

	owner := cluster.MasterFor("shard0")
	cluster.MoveSlot("shard0", slices.DeleteFunc(cluster.Masters(), func(s *redistest.Server) bool { return s == owner })[0])
	followed("a slot moved")

	owner = cluster.MasterFor("shard0")
	require.NoError(t, owner.Client().ClientKillByFilter(r.ctx, "type", "pubsub").Err())
	followed("a killed connection")

	owner = cluster.Failover(owner)
	followed("a planned cluster failover")

	cluster.AwaitSettled()
	owner.Kill()
	cluster.AwaitNewMaster(owner)
	followed("a cluster master was replaced")
}

func TestSilentClusterNodeHidesNoChange(t *testing.T) {
	t.Parallel()
	needShards(t)
	cluster := redistest.StartCluster(t, 3, 0)
	owner := cluster.MasterFor("c")
	others := slices.DeleteFunc(cluster.Masters(), func(s *redistest.Server) bool { return s == owner })
	next, bystander := others[0], others[1]
	proxy := redistest.NewProxy(t, bystander.Addr)
	rdb := cluster.Client(func(o *redis.ClusterOptions) {
		o.ReadTimeout = time.Hour // so the test ends only if nothing waits for it
	}, through(proxy, bystander))
	r := newRig(t, rdb, cluster.Client())
	rec := r.listen(pubsub.Shards("c"))
	proxy.Partition()
	defer proxy.Heal()
	for range 8 { // each move has the bystander asked first with a chance of a third or more
		cluster.MoveSlot("c", next)
		recovers(t, rec, "a slot moved while another node was silent")
		require.NoError(t, next.Client().SPublish(r.ctx, "c", next.Addr).Err())
		rec.expect(next.Addr)
		owner, next = next, owner
	}
}

func TestClusterOnASlowNetwork(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1, 0)
	proxy := redistest.NewProxy(t, cluster.Nodes[0].Addr)
	proxy.SetDelay(150 * time.Millisecond)
	r := newRig(t, cluster.Client(through(proxy, cluster.Nodes[0])), cluster.Client())
	r.flows(r.listen(pubsub.Channels("c")), "c")
}

func TestClusterWhoseSeedIsGone(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	rdb := cluster.Client(func(o *redis.ClusterOptions) { o.Addrs = o.Addrs[:1] })
	r := newRig(t, rdb, cluster.Client())
	_, err := rdb.MasterForKey(r.ctx, "loads the slot map")
	require.NoError(t, err)
	cluster.Nodes[0].Kill()
	r.flows(r.listen(pubsub.Channels("c")), "c")
}

func TestClusterConnectionsUseTheCallersSettings(t *testing.T) {
	t.Parallel()
	server, trust := redistest.StartTLS(t, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1")
	admin := server.Client()
	require.NoError(t, admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "+@all", "allchannels").Err())
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "default", "off").Err())
	for _, options := range []*redis.ClusterOptions{
		{Protocol: 2, Username: "app", Password: "pw"},
		{Protocol: 3, CredentialsProvider: func() (string, string) { return "app", "pw" }},
	} {
		options.Addrs, options.TLSConfig = []string{server.Addr}, trust
		rdb := redis.NewClusterClient(options)
		t.Cleanup(func() { _ = rdb.Close() })
		r := newRig(t, rdb, rdb)
		r.flows(r.listen(pubsub.Channels("c")), "c")
		require.NoError(t, r.Close(r.ctx))
	}
}

func TestClusterPlainChannels(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0, "--cluster-require-full-coverage", "no")
	r := newRig(t, cluster.Client(), cluster.Client())
	rec, pattern := r.listen(pubsub.Channels("a", "b")), r.listen(pubsub.Patterns("[ab]"))
	texts := numbered("", 2000)
	for i, text := range texts {
		r.publish([]string{"a", "b"}[i%2], text)
	}
	rec.expect(texts...)
	pattern.expect(texts...)

	var home *redistest.Server
	for _, node := range cluster.Nodes {
		rdb := node.Client()
		if rdb.PubSubNumSub(r.ctx, "a").Val()["a"] == 1 {
			home = node
		}
		_, err := rdb.Subscribe(r.ctx, "counted").Receive(r.ctx)
		require.NoError(t, err)
	}
	subscribers, err := r.pub.Subscribers(r.ctx, "counted")
	require.NoError(t, err)
	require.EqualValues(t, 3, subscribers)

	home.Kill()
	recovers(t, rec, "its cluster node was killed")
	r.flows(rec, "a", "b")
	subscribers, err = r.pub.Subscribers(r.ctx, "counted")
	require.NoError(t, err)
	require.EqualValues(t, 2, subscribers)
}

func TestClusterPublisherLeavesADeadNode(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	r := newRig(t, cluster.Client(), cluster.Client())
	r.publish("c", "finds a node")
	for _, node := range cluster.Nodes {
		if stats := node.Client().InfoMap(r.ctx, "commandstats"); stats.Item("Commandstats", "cmdstat_publish") != "" {
			node.Kill()
		}
	}
	require.Len(t, cluster.Masters(), 2)
	r.flows(r.listen(pubsub.Channels("c")), "c")
}
