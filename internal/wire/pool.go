// Package wire lends each call a private connection, a wire. The call does its
// own I/O, and still returns an [InterruptedError] as soon as its context ends.
// On a connection of the caller's pool that would take a second goroutine.
package wire

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/topology"
)

// Pool is a [topology.Route] over wires. A node's client sets their number, by
// PoolSize, and their timeouts.
type Pool struct {
	topology  topology.Topology
	kept      func() []string
	idleLimit time.Duration // a node's wires are closed after one to two of these without a call

	mu      sync.Mutex
	bundles map[*redis.Client]*bundle // by node
	closed  bool
}

// NewPool returns a Pool whose wires open when they are needed. Unused ones stay open
// if they lead to one of the keys that kept returns.
func NewPool(t topology.Topology, kept func() []string) *Pool {
	return &Pool{topology: t, kept: kept, idleLimit: time.Minute, bundles: map[*redis.Client]*bundle{}}
}

// Close closes the wires as soon as no call needs them. Later calls still work,
// and leave nothing open.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, b := range p.bundles {
		if b.calls.Load() == 0 {
			p.drop(b)
		}
	}
}

// Reach runs fn on a wire to the master for key.
func (p *Pool) Reach(ctx context.Context, key string, fn func(node, client *redis.Client) error) error {
	if err := ctx.Err(); err != nil {
		return topology.MarkUnsent(err)
	}
	node, err := p.nodeFor(ctx, key)
	if err != nil {
		err = topology.MarkUnsent(err)
	} else {
		b := p.enter(node)
		defer p.leave(b)
		if err = b.lend(ctx, fn); errors.Is(err, topology.ErrHungUp) { // the next wire is new
			err = b.lend(ctx, fn)
		}
	}
	if topology.Transient(err) && ctx.Err() == nil {
		p.topology.Refresh()
	}
	return err
}

// nodeFor returns as soon as ctx ends, even while the first slot map is loading.
func (p *Pool) nodeFor(ctx context.Context, key string) (*redis.Client, error) {
	if node, err := p.topology.KnownNodeFor(key); err == nil {
		return node, nil
	}
	return invoke.Await(ctx, func() (*redis.Client, error) { return p.topology.NodeFor(context.WithoutCancel(ctx), key) })
}

// enter counts a call in, and returns its node's bundle.
func (p *Pool) enter(node *redis.Client) *bundle {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.bundles[node]
	if b == nil || b.trunk.Context().Err() != nil { // Sentinel has named another master
		b = newBundle(p.topology, node)
		b.sweep = time.AfterFunc(p.idleLimit, func() { p.dropIfUnused(b) })
		p.bundles[node] = b
	}
	b.calls.Add(1)
	b.used = true
	return b
}

func (p *Pool) leave(b *bundle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.calls.Add(-1) == 0 && p.closed {
		p.drop(b)
	}
}

// dropIfUnused also rids p of the nodes that have left a Cluster.
func (p *Pool) dropIfUnused(b *bundle) {
	kept := b.trunk.Context().Err() == nil && slices.ContainsFunc(p.kept(), func(key string) bool {
		node, _ := p.topology.KnownNodeFor(key)
		return node == b.node
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.calls.Load() == 0 && !b.used && !kept {
		p.drop(b)
		return
	}
	b.used = false
	b.sweep.Reset(p.idleLimit)
}

func (p *Pool) drop(b *bundle) {
	if p.bundles[b.node] == b {
		delete(p.bundles, b.node)
	}
	b.sweep.Stop()
	b.trunk.Cut(net.ErrClosed)
}
