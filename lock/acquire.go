package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
)

// How long faults in a row are ridden out. Acquire outlasts a failover, and the
// time for which a missing replica holds up confirmations.
const (
	tryPatience     = 3 * time.Second
	acquirePatience = 2 * topology.ReplicaGrace
)

var errSlowReply = errors.New("the reply took nearly the whole Lease")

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
	c := &claim{locker: l, name: name, holder: l.id + ":" + strconv.FormatUint(l.lastHolder.Add(1), 10)}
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

// claim is one call's pursuit of a lock. All its attempts name the same holder,
// so one that is repeated takes the lock only once.
type claim struct {
	locker       *Locker
	name, holder string
	left         time.Duration // of the other holder's lease, after ErrHeld
	mayHold      bool
	unanswered   bool // an attempt may yet reach Redis
}

// grant is the reply to an attempt.
type grant struct {
	sent  time.Time
	reply int64 // as acquire.lua returns it
}

// try returns a Lease or ErrHeld, riding out faults for a while.
func (c *claim) try(ctx context.Context, patience time.Duration) (*Lease, error) {
	l, started := c.locker, time.Now()
	var fault error
	for failures := 1; ; failures++ {
		g, err := c.attempt(ctx)
		switch {
		case err == nil && g.reply < 0:
			c.left = time.Duration(min(-g.reply, time.Hour.Milliseconds())) * time.Millisecond
			return nil, ErrHeld
		case err == nil:
			return l.newHold(ctx, c, g)
		case ctx.Err() != nil:
		case !topology.Transient(err) || time.Since(started) > patience:
			return nil, err
		default:
			fault = err
			backoff.Sleep(ctx, backoff.Reconnect(failures))
		}
		if stop := l.interruption(ctx); stop != nil && fault != nil {
			return nil, fmt.Errorf("%w, after: %w", stop, fault)
		} else if stop != nil {
			return nil, stop
		}
	}
}

func (c *claim) attempt(ctx context.Context) (grant, error) {
	l, g := c.locker, grant{sent: time.Now()}
	keys, args := 1, []any{c.holder, l.cfg.Lease.Milliseconds(), tombstoneOf(c.name, c.holder)}
	if l.cfg.Fencing {
		keys, args = 2, append([]any{counterOf(c.name)}, args...)
	}
	cmd, err := l.eval(ctx, l.confirmed, acquireScript, keys, c.name, args...)
	reply, answered := cmd.Val().(int64)
	if g.reply = reply; reply < 0 {
		return g, nil // a refusal needs no replica's word
	}
	c.unanswered = c.unanswered || !answered && !topology.Unsent(err)
	c.mayHold = c.mayHold || answered || c.unanswered
	if err == nil && time.Now().After(l.safeUntil(g.sent)) {
		err = errSlowReply
	}
	return g, err
}

// abandon gives back whatever the attempts may have taken.
func (c *claim) abandon() {
	if _, err := c.locker.free(context.Background(), c.name, c.holder, c.unanswered); err != nil {
		c.locker.cfg.Logger.Warn("a lock that may have been taken could not be given back, and will lapse", zap.String("lock", c.name), zap.Error(err))
	}
}

// free releases a lock, trying for as long as it could still be held. If a
// reply was lost, the repeat finds the lock gone, which counts as freed.
func (l *Locker) free(ctx context.Context, name, holder string, unanswered bool) (freed bool, err error) {
	var unsure bool
	err = l.persist(ctx, time.Now().Add(l.cfg.Lease), func() (err error) {
		freed, err = l.release(ctx, name, holder, unanswered)
		unsure = unsure || err != nil && !topology.Unsent(err)
		return err
	})
	return freed || unsure && err == nil, err
}
