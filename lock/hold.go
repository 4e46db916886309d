package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
)

var errTakenAway = fmt.Errorf("%w: Redis no longer has it for this holder", ErrLeaseLost)

// hold is one acquisition, which re-entrant leases share. Its timers need no
// goroutine until they fire.
type hold struct {
	locker       *Locker
	name, holder string
	token        int64
	unanswered   bool       // as its claim was
	counting     sync.Mutex // orders writes of the hold count

	mu        sync.Mutex
	leases    []*Lease
	safeUntil time.Time
	expiry    *time.Timer
	renewal   *time.Timer // nil for a fixed lease
	fault     error       // of the latest renewal
	ended     error
}

// safeUntil is when a holder must stop, given when it sent its latest confirmed
// write. The tenth that is left over covers clock drift and time to react.
func (l *Locker) safeUntil(sent time.Time) time.Time {
	return sent.Add(l.cfg.Lease - l.cfg.Lease/10)
}

func (l *Locker) newHold(ctx context.Context, c *claim, g grant) (*Lease, error) {
	h := &hold{locker: l, name: c.name, holder: c.holder, token: g.reply, unanswered: c.unanswered, safeUntil: l.safeUntil(g.sent)}
	h.mu.Lock()
	defer h.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing.Err() != nil {
		return nil, redisbus.ErrClosed
	}
	l.holds[h] = struct{}{}
	l.acquired.Add(1)
	h.expiry = time.AfterFunc(time.Until(h.safeUntil), h.expire)
	if !l.cfg.Fixed {
		h.renewal = time.AfterFunc(time.Until(g.sent.Add(l.cfg.Lease/3)), h.renew)
	}
	return h.newLease(ctx), nil
}

func (h *hold) newLease(ctx context.Context) *Lease {
	lease := &Lease{hold: h}
	lease.ctx, lease.cancel = context.WithCancelCause(lease.mark(context.WithoutCancel(ctx)))
	h.leases = append(h.leases, lease)
	return lease
}

// enter adds a lease inside outer, or returns nil if that is over.
func (h *hold) enter(ctx context.Context, outer *Lease) *Lease {
	h.mu.Lock()
	defer h.mu.Unlock()
	if outer.ctx.Err() != nil {
		return nil
	}
	return h.newLease(ctx)
}

// exit removes a lease. It reports whether that was the last, and an error if
// the lease was released before or the lock has been lost.
func (h *hold) exit(lease *Lease) (last bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.Index(h.leases, lease)
	if i < 0 {
		return false, ErrReleased
	}
	h.expireIfDue()
	if errors.Is(h.ended, ErrLeaseLost) {
		err = h.ended
	}
	lease.cancel(ErrReleased)
	h.leases = slices.Delete(h.leases, i, i+1)
	if len(h.leases) == 0 {
		h.stop(ErrReleased)
	}
	return len(h.leases) == 0, err
}

// recount writes the number of leases to Redis.
func (h *hold) recount() error {
	h.counting.Lock()
	defer h.counting.Unlock()
	var lost bool
	err := h.locker.persist(time.Now().Add(tryPatience), func() error {
		h.mu.Lock()
		count := len(h.leases)
		h.mu.Unlock()
		if count == 0 {
			return nil
		}
		held, err := h.locker.evalHeld(unconfirmed, recountScript, h.name, h.holder, count)
		lost = !held && err == nil
		return err
	})
	if lost && errors.Is(h.end(errTakenAway), ErrLeaseLost) { // and not just released meanwhile
		return errTakenAway
	}
	return err
}

// renew schedules its own retry before it starts, so that an attempt that
// hangs on a silent connection does not use up the lease.
func (h *hold) renew() {
	l, sent := h.locker, time.Now()
	l.track(+1)
	defer l.track(-1)
	h.mu.Lock()
	over := h.ended != nil
	if !over {
		h.renewal.Reset(l.cfg.Lease / 30)
	}
	h.mu.Unlock()
	if over {
		return
	}

	held, err := l.evalHeld(l.confirmed, renewScript, h.name, h.holder, l.cfg.Lease.Milliseconds())

	h.mu.Lock()
	defer h.mu.Unlock()
	switch until := l.safeUntil(sent); {
	case h.ended != nil, until.Before(h.safeUntil): // overtaken by a later attempt
	case err != nil:
		if h.fault == nil {
			l.cfg.Logger.Warn("a lock could not be renewed: trying again", zap.String("lock", h.name), zap.Error(err))
		}
		h.fault = err
	case !held:
		h.stop(errTakenAway)
	default:
		h.safeUntil, h.fault = until, nil
		h.expiry.Reset(time.Until(until))
		h.renewal.Reset(time.Until(sent.Add(l.cfg.Lease / 3)))
	}
}

func (h *hold) expire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expireIfDue()
}

func (h *hold) expireIfDue() {
	switch {
	case time.Now().Before(h.safeUntil):
	case h.renewal == nil:
		h.stop(fmt.Errorf("%w: its fixed lease is running out", ErrLeaseLost))
	case h.fault == nil:
		h.stop(fmt.Errorf("%w: no renewal was answered in time", ErrLeaseLost))
	default:
		h.stop(fmt.Errorf("%w: it could not be renewed: %w", ErrLeaseLost, h.fault))
	}
}

// end is stop for a caller without the lock. It returns the cause that came first.
func (h *hold) end(cause error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stop(cause)
	return h.ended
}

// stop ends the hold and its leases' contexts, unless it has ended.
func (h *hold) stop(cause error) {
	if h.ended != nil {
		return
	}
	h.ended = cause
	h.expiry.Stop()
	if h.renewal != nil {
		h.renewal.Stop()
	}
	l := h.locker
	l.mu.Lock()
	delete(l.holds, h)
	l.mu.Unlock()
	lost := errors.Is(cause, ErrLeaseLost)
	if lost {
		l.lost.Add(1)
	}
	for _, lease := range h.leases {
		lease.cancel(cause)
	}
	if lost {
		l.cfg.Logger.Warn("a lock was lost", zap.String("lock", h.name), zap.Error(cause))
	}
}
