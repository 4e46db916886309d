// Package worker runs handlers on the jobs of one or more queues.
//
// Each queue has a lane: a goroutine that exchanges settled jobs for new ones
// and keeps the lease alive. Lanes fill one buffer, and a fixed number of
// runners empty it. The planner decides which lane may claim how many. One
// mutex guards them all, and a job takes it once.
package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/topology"
)

const (
	// abortWait is how long cancelled handlers get to return.
	abortWait = 2 * time.Second
	// maxSilence is how long an exchange waits for the next byte.
	maxSilence = 3 * time.Second
	// leaveWait is how long lanes get to deliver their last settlements: time
	// for a silent attempt and another.
	leaveWait = 2*maxSilence + time.Second
	// claimLeaveWait replaces it when there are none yet, but a claim is on its way.
	claimLeaveWait = 2 * time.Second
	// idleLeaveWait replaces it when only the lease is at stake.
	idleLeaveWait = 500 * time.Millisecond
)

// ErrUnsettled means that a Pool stopped before Redis knew of all its results.
var ErrUnsettled = errors.New("jobs were left unsettled, and will run again when their lease ends")

// Config is a Pool's settings, with the defaults filled in.
type Config struct {
	Concurrency int
	Strict      bool // earlier queues come first, whatever the weights
	Lease       time.Duration
	Grace       time.Duration
	OnDead      func(ctx context.Context, queue string, job *Job, reason error)
	Log         *zap.Logger
	// Borrow sends all but blocking commands through the caller's client. It
	// suits a Pool that lives for one job.
	Borrow bool
}

// Pool is one run of a set of handlers.
type Pool struct {
	Config

	ctx   context.Context // ends when claiming must stop
	fail  context.CancelCauseFunc
	jobs  context.Context // the parent of handlers' contexts
	epoch time.Time
	lanes []*lane

	mu       sync.Mutex
	hasWork  sync.Cond
	buffer   []*claim // those with jobs not yet started, oldest first
	buffered int
	running  int
	planner
	isolation
	leaving bool  // handlers have ended
	fatal   error // what ended the run, if not its context
}

// New returns a Pool, to be run once.
func New(cfg Config, queues ...*Queue) *Pool {
	p := &Pool{Config: cfg, epoch: time.Now()}
	p.hasWork.L = &p.mu
	for _, q := range queues {
		p.lanes = append(p.lanes, newLane(p, q))
	}
	return p
}

// now is a clock that is cheaper to read than time.Now.
func (p *Pool) now() time.Duration { return time.Since(p.epoch) }

func (p *Pool) stopping() bool { return p.ctx.Err() != nil }

// Run works until ctx ends or an error comes that retrying cannot cure. It then
// stops claiming, gives handlers their grace, and gives back the rest.
func (p *Pool) Run(ctx context.Context) error {
	p.ctx, p.fail = context.WithCancelCause(ctx)
	defer p.fail(nil)
	jobs, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(ErrShutdown)
	p.jobs = jobs
	talk, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()

	var runners, lanes, listeners sync.WaitGroup
	links := map[topology.Topology]*topology.Links{}
	for _, l := range p.lanes {
		server := l.Store.Topology
		if links[server] == nil {
			links[server] = p.openLinks(server, 3*len(p.lanes))
		}
		l.connect(links[server])
	}
	for _, l := range p.lanes {
		lanes.Go(func() { l.run(talk) })
		listeners.Go(func() { l.bell.listen(talk) })
		listeners.Go(func() { l.watch.listen(talk) })
	}
	for range p.Concurrency {
		runners.Go(func() { p.runJobs(&runners) })
	}

	<-p.ctx.Done()
	p.stopClaiming()
	p.drain(&runners, abort)
	waitFor(&lanes, p.startLeaving())
	hangUp()
	for _, l := range links {
		l.Close()
	}
	lanes.Wait()
	listeners.Wait()
	return p.fatal
}

func (c *Config) openLinks(server topology.Topology, size int) *topology.Links {
	return topology.NewLinks(server, func(o *redis.Options) {
		o.PoolSize = size
		// One silent round trip must leave time for another within the lease.
		o.ReadTimeout = min(max(c.Lease*3/10, time.Second), maxSilence)
	})
}

func (p *Pool) stopClaiming() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hasWork.Broadcast()
	if p.running > 0 || p.buffered > 0 {
		for _, l := range p.lanes {
			l.rung = true // hand the watch to another worker for the grace period
			l.exchangeWithin(0)
		}
	}
}

// drain waits for the runners, and cancels their handlers after the grace period.
func (c *Config) drain(runners *sync.WaitGroup, abort context.CancelCauseFunc) {
	if waitFor(runners, c.Grace) {
		return
	}
	abort(ErrShutdown)
	if !waitFor(runners, abortWait) {
		c.Log.Error("the worker stops although handlers that ignore their context are still running")
	}
}

// startLeaving tells the lanes to finish, and returns how long that may take.
func (p *Pool) startLeaving() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaving = true
	wait := idleLeaveWait
	if p.claimer != nil {
		wait = claimLeaveWait
	}
	for _, l := range p.lanes {
		if len(l.claims) > 0 {
			wait = leaveWait
		}
		l.nudge()
	}
	return wait + 4*p.roundTrip
}

// abandon ends the run with an error that retrying cannot cure.
func (p *Pool) abandon(err error) {
	if p.fatal == nil {
		p.fatal = err
	}
	p.fail(err)
}

// Health returns nil if the latest exchange with every queue succeeded, no lease
// has run out since, and every group is registered.
func (p *Pool) Health() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, l := range p.lanes {
		err := cmp.Or(l.trouble, l.unregistered)
		if err == nil && p.now() >= l.leaseEnds {
			err = ErrLeaseLost
		}
		errs = append(errs, l.Store.Wrap(err))
	}
	return errors.Join(errs...)
}

// Unsettled says, after Run, why Redis did not accept the last results, if so.
func (p *Pool) Unsettled() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, l := range p.lanes {
		if len(l.claims) > 0 {
			errs = append(errs, l.Store.Wrap(errors.Join(ErrUnsettled, l.trouble)))
		} else if l.wasReaped {
			errs = append(errs, l.Store.Wrap(ErrLeaseLost))
		}
	}
	return errors.Join(errs...)
}

// waitFor reports whether the group finished within limit.
func waitFor(group *sync.WaitGroup, limit time.Duration) bool {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
