package worker

import (
	"time"

	"github.com/redisbus/redisbus/internal/store"
)

// A crash does not say which job caused it. So a job that has been through
// several is put on trial: Redis is told that it is about to run, alone, and
// only a crash during a trial counts further against it.

// courtroom admits one trial at a time in the process, since a crash takes all
// its pools.
var courtroom = make(chan struct{}, 1)

// isolation is the Pool's state during a trial.
type isolation struct {
	suspects  int  // runners whose job is on trial or waits for one
	isolating bool // no other job may start
}

// try runs the job in hand on trial. Long jobs must not stall the pool. So it
// postpones the job if another trial takes long, waits half a lease at most for
// running jobs to end, and keeps new ones back for a lease at most.
func (r *runner) try() outcome {
	ctx := r.claim.ctx
	r.locked(func() { r.suspects++ })
	defer r.locked(func() { r.suspects-- })
	select {
	case courtroom <- struct{}{}:
		defer func() { <-courtroom }()
	case <-time.After(r.Lease / 4):
		return outcome{verdict: store.Postpone, delay: r.Lease / 2}
	case <-r.ctx.Done():
		return outcome{verdict: store.Interrupt}
	}

	r.setIsolating(true)
	defer r.setIsolating(false)
	for start := r.now(); r.othersRunning() && r.now()-start < r.Lease/2 && !r.stopping(); {
		time.Sleep(time.Millisecond)
	}
	if r.stopping() || !r.settleNow(ctx, outcome{verdict: store.Trial}) {
		return outcome{verdict: store.Interrupt}
	}
	defer time.AfterFunc(r.Lease, func() { r.setIsolating(false) }).Stop()

	// The result must reach Redis before the next suspect can crash the process.
	o := r.conclude(r.claim.lane.Queue.run(ctx, &r.job))
	if o.verdict != "" {
		r.settleNow(r.jobs, o)
	}
	return outcome{}
}

func (p *Pool) setIsolating(on bool) {
	p.locked(func() {
		if p.isolating = on; !on {
			p.hasWork.Broadcast()
		}
	})
}

func (p *Pool) othersRunning() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running > p.suspects
}

func (p *Pool) locked(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
}
