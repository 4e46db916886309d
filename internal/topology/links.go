package topology

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Links is a Caller on private connections, one Link a node. When one
// connection to a node fails they are all replaced, so a silent network costs
// one timeout and not one for each pooled socket.
type Links struct {
	topology Topology
	tune     func(*redis.Options)

	mu   sync.Mutex
	open map[*redis.Client]*Link // by node; nil once closed
}

// NewLinks returns Links that open as [Open] does.
func NewLinks(t Topology, tune func(*redis.Options)) *Links {
	return &Links{topology: t, tune: tune, open: map[*redis.Client]*Link{}}
}

// Call runs fn on a private client. After Close it returns redis.ErrClosed.
func (ls *Links) Call(ctx context.Context, key string, fn func(*redis.Client) error) error {
	node, err := ls.topology.NodeFor(ctx, key)
	if err != nil {
		return err
	}
	link := ls.linkTo(node)
	if link == nil {
		return redis.ErrClosed
	}
	if err = fn(link.Client); err == nil {
		return nil
	}
	if BreaksConnection(err) {
		link.Cut(err)
		err = context.Cause(link.ctx) // the first fault, of which this may be an effect
		ls.discard(node, link)
	}
	if Transient(err) {
		ls.topology.Refresh()
	}
	return err
}

func (ls *Links) linkTo(node *redis.Client) *Link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.open != nil && ls.open[node] == nil {
		ls.open[node] = Open(node, ls.tune)
	}
	return ls.open[node]
}

func (ls *Links) discard(node *redis.Client, link *Link) {
	ls.mu.Lock()
	if ls.open[node] == link {
		delete(ls.open, node)
	}
	ls.mu.Unlock()
	link.Close()
}

// Close interrupts every call and closes every connection.
func (ls *Links) Close() {
	ls.mu.Lock()
	open := ls.open
	ls.open = nil
	ls.mu.Unlock()
	for _, link := range open {
		link.Close()
	}
}
