package topology

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Wires is a Route that lends each call a private connection, a wire. A call
// does its own I/O, and still returns an [InterruptedError] as soon as its context
// ends. On the caller's pool that would take a second goroutine.
//
// A node's client sets the number of its wires, by PoolSize, and their timeouts.
type Wires struct {
	topology  Topology
	kept      func() []string
	idleLimit time.Duration // a node's wires are closed after one to two of these without a call

	mu      sync.Mutex
	bundles map[*redis.Client]*bundle // by node
	closed  bool
}

// NewWires returns Wires that open when they are needed. Unused ones stay open
// if they lead to one of the keys that kept returns.
func NewWires(t Topology, kept func() []string) *Wires {
	return &Wires{topology: t, kept: kept, idleLimit: time.Minute, bundles: map[*redis.Client]*bundle{}}
}

// Close closes the wires as soon as no call needs them. Later calls still work,
// and leave nothing open.
func (w *Wires) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	for _, b := range w.bundles {
		if b.calls.Load() == 0 {
			w.drop(b)
		}
	}
}

func (w *Wires) reach(ctx context.Context, key string, fn func(node, client *redis.Client) error) error {
	if err := ctx.Err(); err != nil {
		return unsent(err)
	}
	node, err := w.topology.awaitNodeFor(ctx, key)
	if err != nil {
		err = unsent(err)
	} else {
		b := w.enter(node)
		defer w.leave(b)
		if err = b.lend(ctx, fn); errors.Is(err, errHungUp) { // the next wire is new
			err = b.lend(ctx, fn)
		}
	}
	if Transient(err) && ctx.Err() == nil {
		w.topology.Refresh()
	}
	return err
}

// enter counts a call in, and returns its node's bundle.
func (w *Wires) enter(node *redis.Client) *bundle {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.bundles[node]
	if b == nil || b.trunk.ctx.Err() != nil { // Sentinel has named another master
		b = newBundle(w.topology, node)
		b.sweep = time.AfterFunc(w.idleLimit, func() { w.dropIfUnused(b) })
		w.bundles[node] = b
	}
	b.calls.Add(1)
	b.used = true
	return b
}

func (w *Wires) leave(b *bundle) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.calls.Add(-1) == 0 && w.closed {
		w.drop(b)
	}
}

// dropIfUnused also rids w of the nodes that have left a Cluster.
func (w *Wires) dropIfUnused(b *bundle) {
	kept := b.trunk.ctx.Err() == nil && slices.ContainsFunc(w.kept(), func(key string) bool {
		node, _ := w.topology.NodeFor(noReload, key)
		return node == b.node
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.calls.Load() == 0 && !b.used && !kept {
		w.drop(b)
		return
	}
	b.used = false
	b.sweep.Reset(w.idleLimit)
}

func (w *Wires) drop(b *bundle) {
	if w.bundles[b.node] == b {
		delete(w.bundles, b.node)
	}
	b.sweep.Stop()
	b.trunk.Cut(net.ErrClosed)
}
