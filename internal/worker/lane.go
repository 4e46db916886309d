package worker

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/redisbus/redisbus/internal/store"
	"github.com/redisbus/redisbus/internal/topology"
)

const (
	never = time.Duration(math.MaxInt64)

	// grantWait is how long a lane with news waits for its turn to claim,
	// before it hands the news to another worker.
	grantWait = 20 * time.Millisecond
	// staleAfter is how many horizons a job may wait in the buffer.
	staleAfter = 10
	// sweepEvery is the number of heartbeats between looks for lost leases.
	sweepEvery = 5
)

var errConnecting = errors.New("not connected yet")

// lane is a Pool's side of one queue. The Pool's mutex guards it, and times are
// on the Pool's clock.
type lane struct {
	*Queue
	pool        *Pool
	session     *store.Session
	bell, watch doorbell
	nudged      chan struct{}
	ended       chan struct{}

	claims    map[uint64]*claim
	inHand    int // jobs buffered or running
	unsent    []settlement
	sending   []settlement // kept until an exchange succeeds
	wasReaped bool

	mayHaveJobs bool
	rung        bool
	grant       int
	served      float64

	exchangeAt time.Duration // at the latest, with a grant or without
	wakeAt     time.Duration // when a job is due, or the rate limit allows one
	beatAt     time.Duration
	beats      int

	leaseEnds    time.Duration
	leaseTimer   *time.Timer
	lastContact  time.Duration
	inTouchSince time.Duration
	failures     int
	trouble      error // of the latest exchange
	unregistered error
}

func newLane(p *Pool, q *Queue) *lane {
	return &lane{
		Queue: q, pool: p, nudged: make(chan struct{}, 1), ended: make(chan struct{}), claims: map[uint64]*claim{},
		mayHaveJobs: true, exchangeAt: never, wakeAt: never, inTouchSince: never, trouble: errConnecting,
	}
}

func (l *lane) connect(links *topology.Links) {
	var via topology.Caller = links
	if l.pool.Borrow {
		via = l.Store.Topology
	}
	l.session = l.Store.NewSession(via, store.Terms{Lease: l.pool.Lease, RateLimit: l.RateLimit, MaxDead: l.MaxDead, Concurrency: l.pool.Concurrency})
	l.bell = newDoorbell(l, links, l.Store.AwaitBell)
	l.watch = newDoorbell(l, links, l.Store.AwaitReady)
	l.leaseTimer = time.AfterFunc(never, func() { l.pool.locked(l.loseAll) })
}

// nudge makes the lane's goroutine look at its state again.
func (l *lane) nudge() {
	select {
	case l.nudged <- struct{}{}:
	default:
	}
}

func (l *lane) exchangeWithin(d time.Duration) {
	if at := l.pool.now() + d; at < l.exchangeAt {
		l.exchangeAt = at
		l.nudge()
	}
}

// wake asks for an exchange within d, and for a claim with it.
func (l *lane) wake(d time.Duration) {
	l.mayHaveJobs, l.pool.stalled = true, false
	l.exchangeWithin(d)
}

// run exchanges until the pool has left, or ctx ends.
func (l *lane) run(ctx context.Context) {
	defer close(l.ended)
	defer l.pool.locked(func() {
		l.leaseTimer.Stop()
		l.loseAll()
	})
	timer := time.NewTimer(never)
	defer timer.Stop()
	for ctx.Err() == nil {
		req, wait, done := l.prepare()
		switch {
		case done:
			l.leave(ctx)
			return
		case req == nil:
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-l.nudged:
			case <-ctx.Done():
			}
		case !l.exchange(ctx, req):
			return
		}
	}
}

// prepare returns the next request, or else how long there will be none.
func (l *lane) prepare() (req *store.Request, wait time.Duration, done bool) {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()

	// No exchange is under way here, so jobs go back without being overtaken.
	staleAt := never
	if c := l.oldestBuffered(); c != nil {
		if staleAt = c.arrived + staleAfter*p.horizon(); now >= staleAt || p.stopping() {
			for _, c := range l.claims {
				c.giveBack()
			}
			staleAt = never
		}
	}
	pending := len(l.unsent)+len(l.sending) > 0
	if p.leaving && !pending {
		return nil, 0, true
	}
	if now >= l.wakeAt {
		l.wakeAt = never
		l.wake(grantWait)
	}
	beatAt := l.beatAt
	if now >= beatAt {
		beatAt = never
		l.wake(p.Lease / 20)
	}
	p.plan()
	if l.grant == 0 && now < l.exchangeAt && !p.leaving && l.failures == 0 {
		return nil, min(l.exchangeAt, l.wakeAt, beatAt, staleAt) - now, false
	}

	req = &store.Request{Want: l.grant, Settlements: l.takeSettlements(), RoundTrip: min(2*p.roundTrip, maxHorizon), Rung: l.rung, Void: l.failures > 0}
	if req.Audit = now >= l.beatAt || req.Void; req.Audit {
		req.Sweep = l.beats%sweepEvery == 0
		l.beats++
		l.beatAt = now + p.Lease/3
	}
	l.exchangeAt, l.rung = never, false
	if len(l.unsent) > 0 {
		l.exchangeAt = now
	}
	// Claiming must not outrun settling, nor overtake jobs that are going back.
	if p.stopping() || len(l.unsent) > 0 {
		req.Want = 0
	}
	if l.grant > 0 && req.Want == 0 {
		p.claimer = nil
	}
	l.grant, l.mayHaveJobs = 0, req.Want == 0
	return req, 0, false
}
