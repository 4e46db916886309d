package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/store"
)

// runner runs one job after another.
type runner struct {
	*Pool
	claim   *claim // of the job in hand, or nil
	index   int
	started time.Duration
	job     Job
}

// runJobs runs jobs until the pool stops.
func (p *Pool) runJobs(runners *sync.WaitGroup) {
	r := &runner{Pool: p}
	defer func() {
		if r.claim != nil {
			r.replace(runners)
		}
	}()
	for o := (outcome{}); r.next(o); {
		o = r.process()
	}
}

// replace fails the job of a runner whose goroutine was ended under it, and
// starts another.
func (r *runner) replace(runners *sync.WaitGroup) {
	o := r.conclude(r.claim.lane.failure(&r.job, errGoexit))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finish(o, r.now())
	runners.Go(func() { r.runJobs(runners) })
}

// next settles the job in hand, if any, and waits for another. It reports false
// when the pool stops.
func (r *runner) next(o outcome) bool {
	now := r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.claim != nil {
		r.finish(o, now)
	}
	for !r.stopping() {
		if len(r.buffer) == 0 || r.isolating {
			r.plan()
			r.hasWork.Wait()
			now = r.now()
			continue
		}
		c := r.buffer[0]
		if now > c.lane.leaseEnds { // the process was frozen, and the timer has yet to fire
			c.lane.loseAll()
			continue
		}
		r.claim, r.index, r.started = c, c.next, now
		if c.next++; c.next == len(c.jobs) {
			r.buffer = slices.Delete(r.buffer, 0, 1)
		}
		r.buffered--
		r.running++
		r.plan()
		return true
	}
	return false
}

func (r *runner) finish(o outcome, now time.Duration) {
	l := r.claim.lane
	if o.verdict != "" {
		l.settle(r.claim, r.index, r.index+1, o, nil)
	}
	r.running--
	l.inHand--
	r.stalled = r.stalled && l.Limit == 0
	r.recordFinish(now, now-r.started)
	r.claim, r.job = nil, Job{}
}

// process runs the job in hand. The outcome is zero if it is settled already.
func (r *runner) process() outcome {
	c, job := r.claim, &r.job
	var err error
	job.Payload, err = envelope.Parse(c.jobs[r.index], &job.Header)
	if job.ID == "" {
		job.ID = c.lane.session.BareID(c.number, r.index)
	}
	switch {
	case err != nil:
		return r.conclude(outcome{verdict: store.Reject, reason: err})
	case job.Crashes >= maxCrashes:
		return r.conclude(outcome{verdict: store.Condemn, reason: fmt.Errorf("its worker died %d times, the last ones with this job on trial", job.Crashes)})
	case job.Crashes >= store.SuspectAfter:
		return r.try()
	}
	return r.conclude(c.lane.Queue.run(c.ctx, job))
}

// conclude reports a failure. It settles a death first, so that the hook hears
// only of dead letters that exist.
func (r *runner) conclude(o outcome) outcome {
	if o.reason == nil {
		return o
	}
	q := r.claim.lane.Queue
	if !o.isDeath() || r.OnDead == nil {
		r.report(r.jobs, q, &r.job, o)
		return o
	}
	if r.settleNow(r.jobs, o) {
		r.report(r.jobs, q, &r.job, o)
	}
	return outcome{}
}

// settleNow settles the job in hand, and reports whether Redis accepted that
// before ctx ended.
func (r *runner) settleNow(ctx context.Context, o outcome) bool {
	accepted := make(chan bool, 1)
	r.mu.Lock()
	r.claim.lane.settle(r.claim, r.index, r.index+1, o, accepted)
	r.claim.lane.exchangeWithin(0)
	r.mu.Unlock()
	select {
	case ok := <-accepted:
		return ok
	case <-r.claim.lane.ended:
		return false
	case <-ctx.Done():
		return false
	}
}
