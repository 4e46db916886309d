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
	"github.com/redisbus/redisbus/internal/wire"
)

var errTakenAway = fmt.Errorf("%w: Redis no longer has it for this holder", ErrLeaseLost)

// hold is one acquisition, which re-entrant leases share. Its timer needs no
// goroutine until it fires.
type hold struct {
	locker       *Locker
	name, holder string
	releasing    call
	token        int64
	unanswered   bool          // a request to acquire it may yet reach Redis
	counting     chan struct{} // full while the hold count is being written

	mu        sync.Mutex
	leases    []*Lease
	safeUntil time.Time
	timer     *time.Timer // runs tend, by safeUntil at the latest
	fault     error       // of the latest renewal
	ended     error
}

// safeUntil is when a holder must stop, given when it sent its latest confirmed
// write. The tenth that is left over covers clock drift and time to react.
func (l *Locker) safeUntil(sent time.Time) time.Time {
	return sent.Add(l.cfg.Lease - l.cfg.Lease/10)
}

func (l *Locker) renewalAt(sent time.Time) time.Time { return sent.Add(l.cfg.Lease / 3) }

// begin starts the hold, once Redis has granted the lock.
func (h *hold) begin(g grant) error {
	l := h.locker
	h.mu.Lock()
	defer h.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing.Err() != nil {
		return redisbus.ErrClosed
	}
	h.token, h.safeUntil = g.reply, l.safeUntil(g.sent)
	l.holds[h] = struct{}{}
	l.acquired.Add(1)
	due := l.renewalAt(g.sent)
	if l.cfg.Fixed {
		due = h.safeUntil
	}
	h.timer = time.AfterFunc(time.Until(due), h.tend)
	return nil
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
func (h *hold) recount(ctx context.Context) error {
	select {
	case h.counting <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	var (
		lost        bool
		interrupted *wire.InterruptedError
	)
	err := h.locker.persist(ctx, time.Now().Add(tryPatience), func() error {
		h.mu.Lock()
		count := len(h.leases)
		h.mu.Unlock()
		if count == 0 {
			return nil
		}
		held, err := h.locker.evalHeld(ctx, unconfirmed, newCall(recountScript, 1, h.name, h.holder, count))
		lost = !held && err == nil
		interrupted, _ = errors.AsType[*wire.InterruptedError](err)
		return err
	})
	if interrupted == nil {
		<-h.counting
	} else { // the next count must not overtake this one
		h.locker.background(func() { interrupted.Answered(); <-h.counting })
	}
	if lost && errors.Is(h.end(errTakenAway), ErrLeaseLost) { // and not just released meanwhile
		return errTakenAway
	}
	return err
}

// tend ends the hold if its time is up, and else renews it. It sets the timer
// again first, so that a renewal that hangs on a silent connection holds up
// neither the next one nor the end.
func (h *hold) tend() {
	l := h.locker
	l.track(+1)
	defer l.track(-1)
	h.mu.Lock()
	h.expireIfDue()
	live := h.ended == nil
	if live {
		h.timer.Reset(min(l.cfg.Lease/30, time.Until(h.safeUntil)))
	}
	h.mu.Unlock()
	if live && !l.cfg.Fixed {
		h.renew()
	}
}

func (h *hold) renew() {
	l, sent := h.locker, time.Now()
	held, err := l.evalHeld(l.closing, l.confirmed, newCall(renewScript, 1, h.name, h.holder, l.cfg.Lease.Milliseconds()))

	h.mu.Lock()
	defer h.mu.Unlock()
	switch until := l.safeUntil(sent); {
	case h.ended != nil, l.closing.Err() != nil:
	case until.Before(h.safeUntil): // overtaken by a later attempt
	case err != nil:
		if h.fault == nil {
			l.cfg.Logger.Warn("a lock could not be renewed: trying again", zap.String("lock", h.name), zap.Error(err))
		}
		h.fault = err
	case !held:
		h.stop(errTakenAway)
	default:
		h.safeUntil, h.fault = until, nil
		h.timer.Reset(time.Until(l.renewalAt(sent)))
	}
}

func (h *hold) expireIfDue() {
	switch {
	case time.Now().Before(h.safeUntil):
	case h.locker.cfg.Fixed:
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
	h.timer.Stop()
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
