package lock

import (
	"cmp"
	"context"
	"errors"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/invoke"
)

// Lease is a held lock. It is safe for concurrent use.
type Lease struct {
	hold   *hold
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// leaseKey finds, in a context, the innermost Lease on a lock.
type leaseKey struct {
	locker *Locker
	name   string
}

// mark returns a context that re-enters the lock and has its token.
func (l *Lease) mark(ctx context.Context) context.Context {
	ctx = context.WithValue(ctx, leaseKey{l.hold.locker, l.hold.name}, l)
	return context.WithValue(ctx, tokenKey{}, l)
}

// Context ends before the lock can lapse, with a tenth of the lease to spare.
// Its [context.Cause] is ErrLeaseLost, ErrReleased or [redisbus.ErrClosed].
// Do the protected work under it, and pass it to Acquire to re-enter.
func (l *Lease) Context() context.Context { return l.ctx }

// Token is greater than that of every earlier holder of the lock, or 0 without
// [Config].Fencing.
func (l *Lease) Token() int64 { return l.hold.token }

// Release ends the Lease's context and then frees the lock, unless the holder
// has another Lease on it. It returns ErrLeaseLost if the lock did not last, and
// never frees another holder's. A second call returns ErrReleased.
//
// ctx bounds only the wait, and may be the Lease's own: if it ends, or while
// Redis is down, the release goes on until the lock would have lapsed.
func (l *Lease) Release(ctx context.Context) error {
	return failed("release", l.hold.name, l.release(ctx))
}

func (l *Lease) release(ctx context.Context) error {
	h, locker := l.hold, l.hold.locker
	last, err := h.exit(l)
	if err != nil {
		if last { // Redis may still have it
			_ = locker.finish(invoke.Ended, h.free)
		}
		return err
	}
	if cause := context.Cause(ctx); errors.Is(cause, ErrReleased) || errors.Is(cause, redisbus.ErrClosed) {
		var cancel context.CancelFunc // ctx is the Lease's own, which has no more say
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), tryPatience)
		defer cancel()
	}
	if last {
		return locker.finish(ctx, h.free)
	}
	return locker.finish(ctx, h.recount)
}

// confirmEntry tells Redis of a re-entry, or takes it back.
func (l *Lease) confirmEntry(ctx context.Context) (*Lease, error) {
	if err := l.hold.recount(ctx); err != nil {
		_ = l.release(invoke.Ended) // which goes on in the background
		// Finding the lock lost ends ctx, and then only its cause says so.
		return nil, cmp.Or(l.hold.locker.interruption(ctx), err)
	}
	return l, nil
}
