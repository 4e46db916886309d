package worker

import (
	"time"

	"github.com/redisbus/redisbus/internal/store"
)

const (
	// baseHorizon is how much measured work is claimed ahead, beyond what
	// covers the round trip.
	baseHorizon = 4 * time.Millisecond
	maxHorizon  = 100 * time.Millisecond
)

// planner is the Pool's state for deciding what to claim: a job for each free
// runner, plus as many as the runners were just seen to finish within the
// horizon. So slow jobs spread evenly over workers, and fast ones move in
// hundreds.
type planner struct {
	claimer *lane // the one lane that holds a grant, if any
	stalled bool  // no lane could take a grant, and none has changed since

	roundTrip   time.Duration // smoothed
	windowStart time.Duration
	quick       [2]int // jobs finished within the horizon, in this window and the last

	virtualTime float64 // of the latest grant, in jobs served per unit of weight
}

func (p *planner) horizon() time.Duration {
	return min(baseHorizon+2*p.roundTrip, maxHorizon)
}

func (p *planner) recordFinish(now, took time.Duration) {
	horizon := p.horizon()
	if age := now - p.windowStart; age > 2*horizon {
		p.windowStart, p.quick = now, [2]int{}
	} else if age > horizon {
		p.windowStart, p.quick = now, [2]int{0, p.quick[0]}
	}
	if took < horizon {
		p.quick[0]++
	}
}

// plan grants a claim to the lane whose turn it is, if there is room for one.
func (p *Pool) plan() {
	if p.claimer != nil || p.stalled {
		return
	}
	// Enough for one claim to be handled while the next is on its way.
	ahead := min(max(p.quick[0], p.quick[1]), 2*store.MaxClaim)
	room := p.Concurrency + ahead - p.running - p.buffered
	if room <= 0 || p.buffered > ahead/2 || p.isolating || p.stopping() {
		return
	}
	if ahead > 0 && p.now()-p.windowStart > 2*p.horizon() {
		p.quick = [2]int{}
		p.plan()
		return
	}

	l, share := p.nextLane()
	if p.stalled = l == nil; p.stalled {
		return
	}
	// A share of the room, but not so small that fast jobs lose their batching.
	grant := max(int(float64(room)*share), min(room, ahead/16), 1)
	if l.Limit > 0 {
		grant = min(grant, l.Limit-l.inHand)
	}
	p.claimer, l.grant = l, min(grant, store.MaxClaim)
	l.nudge()
}

// nextLane picks among the lanes that may have jobs, and returns its share of
// their weight. By weight, it is the one that has been served least; a lane
// saves up no credit while it is empty.
func (p *Pool) nextLane() (next *lane, share float64) {
	weights := 0
	for _, l := range p.lanes {
		if !l.mayHaveJobs || l.failures > 0 || l.Limit > 0 && l.inHand >= l.Limit {
			continue
		}
		if p.Strict {
			return l, 1
		}
		weights += l.Weight
		l.served = max(l.served, p.virtualTime)
		if next == nil || l.served < next.served {
			next = l
		}
	}
	if next == nil {
		return nil, 0
	}
	p.virtualTime = next.served
	return next, float64(next.Weight) / float64(weights)
}
