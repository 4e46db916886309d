package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/topology"
)

// How long faults in a row are ridden out. Acquire outlasts a failover, and the
// time for which a missing replica holds up confirmations.
const (
	tryPatience     = 3 * time.Second
	acquirePatience = 2 * topology.ReplicaGrace
)

// Acquire waits for a lock until ctx ends, or until Redis has been failing for
// 30 s. ctx bounds only this call, and lends the Lease its values. If it returns
// an error, the lock is not held, or is being given back.
//
// Given the context of a Lease on the same name and Locker, it re-enters at once.
// The lock is then freed by the last Release.
func (l *Locker) Acquire(ctx context.Context, name string) (*Lease, error) {
	lease, err := l.acquire(ctx, name, func(ctx context.Context, c *claim) (*Lease, error) {
		if !l.hasWaiters(name) {
			if lease, err := c.try(ctx, acquirePatience); !errors.Is(err, ErrHeld) {
				return lease, err
			}
		}
		return l.wait(ctx, c)
	})
	return lease, failed("acquire", name, err)
}

// TryAcquire is Acquire without the wait: it returns ErrHeld if another has the
// lock, and gives up after 3 s of faults.
func (l *Locker) TryAcquire(ctx context.Context, name string) (*Lease, error) {
	lease, err := l.acquire(ctx, name, func(ctx context.Context, c *claim) (*Lease, error) { return c.try(ctx, tryPatience) })
	return lease, failed("acquire", name, err)
}

// acquire re-enters, or else calls pursue with a context that Close also ends.
func (l *Locker) acquire(ctx context.Context, name string, pursue func(context.Context, *claim) (*Lease, error)) (*Lease, error) {
	l.track(+1)
	defer l.track(-1)
	if err := cmp.Or(l.checkName(name), l.interruption(ctx)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.closing, cancel)()
	if outer, ok := ctx.Value(leaseKey{l, name}).(*Lease); ok {
		if lease := outer.hold.enter(ctx, outer); lease != nil {
			return lease.confirmEntry(ctx)
		}
	}
	c := l.newClaim(ctx, name)
	lease, err := pursue(ctx, c)
	if err != nil && c.mayHold {
		l.background(c.abandon)
	}
	return lease, err
}

// interruption returns why a call must stop, if it must.
func (l *Locker) interruption(ctx context.Context) error {
	if l.closing.Err() != nil {
		return redisbus.ErrClosed
	}
	err := ctx.Err()
	if cause := context.Cause(ctx); err != nil && !errors.Is(cause, err) {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return err
}
