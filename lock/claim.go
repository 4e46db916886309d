package lock

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
	"github.com/redisbus/redisbus/internal/wire"
)

var errSlowReply = errors.New("the reply took nearly the whole Lease")

// claim is one call's pursuit of a lock. All its attempts name the same holder,
// so one that is repeated takes the lock only once. All that it can make ahead it
// does, so that a hand-off does not wait for that.
type claim struct {
	*hold
	lease     *Lease
	acquiring call

	left        time.Duration // of the other holder's lease, after ErrHeld
	mayHold     bool
	interrupted *wire.InterruptedError // of the last attempt, if its reply is still due
}

func (l *Locker) newClaim(ctx context.Context, name string) *claim {
	holder := l.id + ":" + strconv.FormatUint(l.lastHolder.Add(1), 10)
	h := &hold{locker: l, name: name, holder: holder, releasing: l.releaseCall(name, holder), counting: make(chan struct{}, 1)}
	return &claim{hold: h, lease: h.newLease(ctx), acquiring: l.acquireCall(name, holder)}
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
			if err := c.begin(g); err != nil {
				return nil, err
			}
			return c.lease, nil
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
	cmd, err := l.eval(ctx, l.confirmed, c.acquiring)
	reply, answered := cmd.Val().(int64)
	if g.reply = reply; reply < 0 {
		return g, nil // a refusal needs no replica's word
	}
	if answered || !topology.Unsent(err) {
		c.mayHold = true
		c.interrupted, _ = errors.AsType[*wire.InterruptedError](err)
		c.unanswered = c.unanswered || !answered && c.interrupted == nil
	}
	if err == nil && time.Now().After(l.safeUntil(g.sent)) {
		err = errSlowReply
	}
	return g, err
}

// abandon gives back whatever the attempts may have taken, once the last has ended.
func (c *claim) abandon() {
	c.unanswered = c.interrupted != nil && !c.interrupted.Answered() || c.unanswered
	if _, err := c.giveBack(context.Background()); err != nil {
		c.locker.cfg.Logger.Warn("a lock that may have been taken could not be given back, and will lapse", zap.String("lock", c.name), zap.Error(err))
	}
}
