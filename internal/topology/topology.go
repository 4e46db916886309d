// Package topology is the one place that knows which Redis node serves a key,
// how to open a private connection to it, and which failures time can cure.
package topology

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/invoke"
)

// Topology finds nodes through the caller's client. A node is a *redis.Client
// that belongs to the caller: it is the same pointer for as long as it serves.
// Under Sentinel there is one, which dials whichever server is master.
type Topology struct {
	single  *redis.Client
	cluster *redis.ClusterClient
}

// Of returns rdb's topology, or an error if no promise could be kept on it.
func Of(rdb redis.UniversalClient) (Topology, error) {
	var t Topology
	switch rdb := rdb.(type) {
	case nil:
	case *redis.Client:
		t.single = rdb
	case *redis.ClusterClient:
		t.cluster = rdb
	case *redis.Ring:
		return t, errors.New("a *redis.Ring is not supported, as it moves keys between servers without their data: use a *redis.Client or a *redis.ClusterClient")
	default:
		return t, fmt.Errorf("a %T is not supported: pass the *redis.Client or *redis.ClusterClient itself", rdb)
	}
	if t == (Topology{}) {
		return t, errors.New("the Redis client is nil")
	}
	return t, nil
}

// IsCluster reports whether keys are spread over several nodes.
func (t Topology) IsCluster() bool { return t.cluster != nil }

// IsSentinel reports whether sentinels say which server is master.
func (t Topology) IsSentinel() bool { return t.single != nil && isFailover(t.single) }

// NodeFor returns the master that was last known to serve a key or channel.
func (t Topology) NodeFor(ctx context.Context, key string) (*redis.Client, error) {
	if t.cluster == nil {
		return t.single, nil
	}
	if key == "" {
		key = "{}" // go-redis would pick a random slot
	}
	return t.cluster.MasterForKey(ctx, key)
}

// KnownNodeFor is NodeFor without I/O. It fails until a slot map has been loaded.
func (t Topology) KnownNodeFor(key string) (*redis.Client, error) {
	return t.NodeFor(invoke.Ended, key)
}

// Masters asks for the current masters, and so also brings NodeFor up to date.
// If no node answers it returns those last known.
func (t Topology) Masters(ctx context.Context) ([]*redis.Client, error) {
	return t.collect(ctx, t.cluster.ForEachMaster)
}

// Nodes is like Masters, but in a Cluster it returns the replicas too.
func (t Topology) Nodes(ctx context.Context) ([]*redis.Client, error) {
	return t.collect(ctx, t.cluster.ForEachShard)
}

func (t Topology) collect(ctx context.Context, forEach func(context.Context, func(context.Context, *redis.Client) error) error) ([]*redis.Client, error) {
	if t.cluster == nil {
		return []*redis.Client{t.single}, nil
	}
	var (
		mu    sync.Mutex
		nodes []*redis.Client
	)
	err := forEach(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, node)
		return nil
	})
	return nodes, err
}

// Refresh starts to bring NodeFor up to date, without waiting.
func (t Topology) Refresh() {
	if t.cluster != nil {
		t.cluster.ReloadState(context.Background())
	}
}

// Caller runs fn once on the master for key. After a transient error, a later
// call may reach another node. Topology and Links are Callers.
type Caller interface {
	Call(ctx context.Context, key string, fn func(*redis.Client) error) error
}

// replyTimeout bounds a round trip where the caller's client sets no bound.
const replyTimeout = 5 * time.Second

// Call runs fn on the caller's own connections. It never follows an ASK
// redirect: work on a slot waits until its migration is over.
func (t Topology) Call(ctx context.Context, key string, fn func(*redis.Client) error) error {
	return t.Reach(ctx, key, func(_, client *redis.Client) error { return fn(client) })
}

// Route is a way to the master for a key. Topology and wire.Pool are Routes.
type Route interface {
	// Reach is Call for a function that must know the node behind its client.
	Reach(ctx context.Context, key string, fn func(node, client *redis.Client) error) error
}

// Reach implements Route.
func (t Topology) Reach(ctx context.Context, key string, fn func(node, client *redis.Client) error) error {
	node, err := t.NodeFor(ctx, key)
	if err == nil {
		err = fn(node, Bounded(node))
	}
	if Transient(err) {
		t.Refresh()
	}
	return err
}

// Bounded returns node, or a view of it that gives up on a silent link if
// node itself would wait for ever.
func Bounded(node *redis.Client) *redis.Client {
	if node.Options().ReadTimeout > 0 {
		return node
	}
	return node.WithTimeout(replyTimeout)
}

// HashTag returns the part of key that Cluster hashes.
func HashTag(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		return tag
	}
	return key
}
