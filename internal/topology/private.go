package topology

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/redisbus/redisbus/internal/invoke"
)

// askTimeout is how long a node may take to give the slot map before the next
// is asked.
const askTimeout = 500 * time.Millisecond

// Private returns a Topology with a slot map of its own, and a function that
// closes it. The caller's client loads one map at a time, from a random node,
// so a silent node would hide every change for a whole ReadTimeout or more.
// Outside a Cluster it returns t.
func (t Topology) Private() (private Topology, release func()) {
	if t.cluster == nil {
		return t, func() {}
	}
	from := t.cluster.Options()
	cluster := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:                        t.seeds(),
		ClusterSlots:                 from.ClusterSlots,
		NewClient:                    from.NewClient,
		Dialer:                       from.Dialer,
		TLSConfig:                    from.TLSConfig,
		Protocol:                     from.Protocol,
		ClientName:                   from.ClientName,
		Username:                     from.Username,
		Password:                     from.Password,
		AuthEmptyPassword:            from.AuthEmptyPassword,
		CredentialsProvider:          from.CredentialsProvider,
		CredentialsProviderContext:   from.CredentialsProviderContext,
		StreamingCredentialsProvider: from.StreamingCredentialsProvider,
		OnConnect:                    from.OnConnect,
		ContextTimeoutEnabled:        true,
		DialerRetries:                1,
		PipelinePoolSize:             -1,
		DisableIdentity:              true,
		DisableRoutingPolicies:       true,
		MaintNotificationsConfig:     &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	limit := new(impatience)
	cluster.OnNewNode(func(node *redis.Client) { node.AddHook(limit) })
	return Topology{cluster: cluster}, func() { _ = cluster.Close() }
}

// seeds adds the nodes that the client knows to those that it started from,
// which may all be gone by now.
func (t Topology) seeds() []string {
	nodes, _ := t.Nodes(invoke.Ended) // with no reload, so none if the client has not been used
	addrs := slices.Clone(t.cluster.Options().Addrs)
	for _, node := range nodes {
		addrs = append(addrs, node.Options().Addr)
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// impatience is a hook that bounds each CLUSTER command by askTimeout. The bound
// doubles with each timeout in a row, so that a slow network still works.
type impatience struct{ timeouts atomic.Int32 }

func (i *impatience) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "cluster" { // a greeting, which has its command's bound
			return next(ctx, cmd)
		}
		deadline := time.Now().Add(askTimeout << min(i.timeouts.Load(), 4))
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		err := next(ctx, cmd)
		if err == nil {
			i.timeouts.Store(0)
		} else if !time.Now().Before(deadline) {
			i.timeouts.Add(1)
		}
		return err
	}
}

func (*impatience) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*impatience) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
