package worker

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/store"
	"github.com/redisbus/redisbus/internal/topology"
)

// exchange makes one round trip, and reports whether the lane can go on.
func (l *lane) exchange(ctx context.Context, req *store.Request) bool {
	p := l.pool
	sent := p.now()
	reply, err := l.session.Exchange(ctx, req)

	p.mu.Lock()
	if req.Want > 0 {
		p.claimer = nil
	}
	if err == nil {
		l.renewLease(sent)
		l.accept(reply)
	} else {
		l.fail(req, err)
	}
	failures := l.failures
	// Had an outage kept this worker away, it would have kept its peers away too.
	mayReap := p.now()-p.Lease >= l.inTouchSince
	p.stalled = false
	p.plan()
	p.mu.Unlock()

	if err != nil {
		return ctx.Err() == nil && l.endure(err) && backoff.Sleep(ctx, backoff.Reconnect(failures))
	}
	if reply.Held != nil {
		l.checkStanding(ctx, (req.Sweep || reply.Joined) && !p.Borrow)
		l.reap(ctx, reply.Overdue, mayReap)
	}
	return true
}

// checkStanding lists the queue and, if thorough, makes sure that it is still
// listed and that a group is still registered.
func (l *lane) checkStanding(ctx context.Context, thorough bool) {
	// Only this uses the caller's client, and so notices that it was closed.
	if err := l.Store.Announce(ctx, thorough); errors.Is(err, redis.ErrClosed) {
		l.endure(err)
	}
	if !thorough {
		return
	}
	err := l.session.CheckGroup(ctx)
	if err != nil {
		l.pool.Log.Error("worker is cut off from its fan-out", zap.String("queue", l.Store.Name), zap.Error(err))
	}
	l.pool.locked(func() { l.unregistered = err })
}

// renewLease counts from when the request was sent, and keeps a margin, so that
// handlers are cancelled before Redis lets their jobs go.
func (l *lane) renewLease(sent time.Duration) {
	p := l.pool
	now := p.now()
	if l.failures > 0 {
		p.Log.Info("worker reaches Redis again", zap.String("queue", l.Store.Name))
	}
	if l.inTouchSince == never || now-l.lastContact > p.Lease/2 {
		l.inTouchSince = now
	}
	l.lastContact, l.failures, l.trouble = now, 0, nil
	l.leaseEnds = sent + p.Lease*9/10
	l.leaseTimer.Reset(l.leaseEnds - now)
	p.roundTrip += (now - sent - p.roundTrip) / 8
}

func (l *lane) accept(reply *store.Reply) {
	reaped := reply.Joined && len(l.claims) > 0
	l.wasReaped = l.wasReaped || reaped
	l.confirmSettlements(!reaped)
	if reply.Held != nil {
		l.reconcile(reply.Held)
	}
	if len(reply.Jobs) > 0 {
		l.admit(reply.Claim, reply.Jobs)
		l.served += float64(len(reply.Jobs)) / float64(l.Weight)
	}

	l.mayHaveJobs = l.mayHaveJobs || !reply.Idle
	l.bell.arm(reply.Idle)
	l.watch.arm(reply.Watch)
	l.wakeAt = never
	if reply.WakeIn >= 0 {
		l.wakeAt = l.pool.now() + reply.WakeIn
	}
}

// fail keeps the lane from claiming until an audit has succeeded.
func (l *lane) fail(req *store.Request, err error) {
	l.failures++
	l.inTouchSince, l.trouble = never, err
	l.mayHaveJobs, l.rung = true, l.rung || req.Rung
	if l.grant > 0 {
		l.grant, l.pool.claimer = 0, nil
	}
}

// endure logs an error that may pass. Any other ends the run.
func (l *lane) endure(err error) bool {
	if mayPass(err) {
		l.pool.Log.Warn("worker cannot use Redis, and will try again", zap.String("queue", l.Store.Name), zap.Error(err))
		return true
	}
	l.pool.locked(func() { l.pool.abandon(l.Store.Wrap(err)) })
	return false
}

// mayPass also counts a full memory or disk, which a worker outwaits and a
// sender reports.
func mayPass(err error) bool {
	return topology.Transient(err) || topology.HasCode(err, "OOM") || topology.HasCode(err, "MISCONF")
}

func (l *lane) reap(ctx context.Context, overdue []string, sure bool) {
	for _, worker := range overdue {
		jobs, err := l.session.Reap(ctx, worker, sure)
		if jobs > 0 {
			l.pool.Log.Warn("recovered the jobs of a dead worker", zap.String("queue", l.Store.Name), zap.String("worker", worker), zap.Int64("jobs", jobs))
			l.pool.locked(func() { l.wake(grantWait) })
		}
		if err != nil {
			if ctx.Err() == nil {
				l.endure(err)
			}
			return
		}
	}
}

// leave ends the lease, unless a handler is still running: its job must not be
// handed out before the lease runs out.
func (l *lane) leave(ctx context.Context) {
	var holding bool
	l.pool.locked(func() { holding = len(l.claims) > 0 })
	if holding {
		return
	}
	if err := l.session.Leave(ctx); err != nil {
		l.pool.Log.Warn("worker could not end its lease, which will run out", zap.String("queue", l.Store.Name), zap.Error(err))
	}
}
