package topology

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// bundle is the wires to one server. Cutting its trunk closes them all.
type bundle struct {
	node  *redis.Client
	trunk *Link         // every wire is a branch of it
	turns chan struct{} // has a token for each wire that is lent or being opened

	mu   sync.Mutex
	idle []*Link

	// The lock of the Wires guards these.
	calls int
	used  bool // since the last sweep
	sweep *time.Timer
}

func newBundle(node *redis.Client) *bundle {
	b := &bundle{node: node, trunk: Open(node, nil), turns: make(chan struct{}, node.Options().PoolSize)}
	context.AfterFunc(b.trunk.ctx, func() {
		b.trunk.Close()
		b.closeIdle()
	})
	return b
}

// lend runs fn on a wire, which it cuts if ctx ends meanwhile.
func (b *bundle) lend(ctx context.Context, fn func(node, client *redis.Client) error) error {
	wire, err := b.take(ctx)
	if err != nil {
		return unsent(err)
	}
	defer b.putBack(wire)
	disarm := context.AfterFunc(ctx, func() { wire.Cut(ctx.Err()) })
	err = fn(b.node, wire.Client)
	switch {
	case !disarm():
		wire.Cut(ctx.Err()) // here too, so that it is not lent again
	case breaksConnection(err):
		wire.Cut(err)
		b.closeIdle() // or a silent network would cost a timeout for each
	}
	return err
}

func (b *bundle) take(ctx context.Context) (*Link, error) {
	if err := b.awaitTurn(ctx); err != nil {
		return nil, err
	}
	if wire := b.popIdle(); wire != nil {
		return wire, nil
	}
	return b.connect(ctx)
}

func (b *bundle) awaitTurn(ctx context.Context) error {
	select {
	case b.turns <- struct{}{}: // which needs no timer
		return nil
	default:
	}
	select {
	case b.turns <- struct{}{}:
		return nil
	case <-time.After(b.node.Options().PoolTimeout):
		return redis.ErrPoolTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}

// connect opens a wire. If ctx ends it goes on, and keeps the wire for a later
// call, or callers whose deadline is shorter than a handshake would never get one.
func (b *bundle) connect(ctx context.Context) (*Link, error) {
	from := Bounded(b.node).Options()
	wire := b.trunk.Branch(func(o *redis.Options) {
		o.ReadTimeout, o.WriteTimeout = from.ReadTimeout, from.WriteTimeout
		o.ConnMaxIdleTime, o.ConnMaxLifetime = from.ConnMaxIdleTime, from.ConnMaxLifetime
	})
	greeted := make(chan error)
	go func() {
		if err := wire.Client.Ping(wire.ctx).Err(); err != nil && !HasCode(err, "NOPERM") {
			wire.Cut(err)
		}
		select {
		case greeted <- context.Cause(wire.ctx):
		case <-ctx.Done():
			b.putBack(wire)
		}
	}()
	select {
	case err := <-greeted:
		if err != nil {
			b.putBack(wire)
			return nil, err
		}
		return wire, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// putBack ends a turn, and keeps its wire unless that has been cut.
func (b *bundle) putBack(wire *Link) {
	b.mu.Lock()
	sound := wire.ctx.Err() == nil && b.trunk.ctx.Err() == nil
	if sound {
		b.idle = append(b.idle, wire)
	}
	b.mu.Unlock()
	if !sound {
		wire.Close()
	}
	<-b.turns
}

func (b *bundle) popIdle() *Link {
	b.mu.Lock()
	defer b.mu.Unlock()
	last := len(b.idle) - 1
	if last < 0 {
		return nil
	}
	wire := b.idle[last]
	b.idle = b.idle[:last]
	return wire
}

func (b *bundle) closeIdle() {
	b.mu.Lock()
	idle := b.idle
	b.idle = nil
	b.mu.Unlock()
	for _, wire := range idle {
		wire.Close()
	}
}
