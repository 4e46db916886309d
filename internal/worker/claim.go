package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/store"
)

const (
	// ackDelay is how long a result may wait for an exchange that claims too.
	ackDelay = 2 * time.Millisecond
	// maxMoves ends an exchange's settlements, so that it holds Redis only briefly.
	maxMoves = 250
)

// claim is the jobs that one exchange brought.
type claim struct {
	lane    *lane
	number  uint64
	jobs    []string
	arrived time.Duration
	ctx     context.Context // the handlers'
	cancel  context.CancelCauseFunc

	next    int    // the first job not yet started
	settled []bool // as far as Redis has confirmed
	open    int    // how many are not
}

// settlement is a result on its way to Redis.
type settlement struct {
	store.Settlement
	accepted chan<- bool // if not nil, told whether the worker still held the job
}

func (s *settlement) givesBack() bool {
	return s.Verdict == store.Unstarted || s.Verdict == store.Interrupt
}

// moves is the work that a settlement costs Redis, in jobs moved.
func (s *settlement) moves() int {
	switch {
	case s.Verdict == store.Done:
		return 0
	case s.Reason != nil: // the job is rewritten and indexed
		return 5
	case s.Verdict == store.Interrupt: // each comes alone, and rewrites its claim's states
		return 4 + s.End - s.First
	}
	return s.End - s.First
}

// admit puts newly claimed jobs in the buffer.
func (l *lane) admit(number uint64, jobs []string) {
	p := l.pool
	c := &claim{lane: l, number: number, jobs: jobs, arrived: p.now(), settled: make([]bool, len(jobs)), open: len(jobs)}
	c.ctx, c.cancel = context.WithCancelCause(p.jobs)
	l.claims[number] = c
	l.inHand += len(jobs)
	p.buffer = append(p.buffer, c)
	p.buffered += len(jobs)
	for range min(len(jobs), p.Concurrency-p.running) {
		p.hasWork.Signal()
	}
}

// settle queues a result for the next exchange.
func (l *lane) settle(c *claim, first, end int, o outcome, accepted chan<- bool) {
	l.unsent = append(l.unsent, settlement{
		store.Settlement{Verdict: o.verdict, Claim: c.number, First: first, End: end, Delay: o.delay, Reason: o.reason},
		accepted,
	})
	if len(l.unsent) == 1 {
		l.wake(ackDelay)
	}
}

// oldestBuffered returns the lane's oldest claim with jobs not yet started.
func (l *lane) oldestBuffered() *claim {
	if i := slices.IndexFunc(l.pool.buffer, func(c *claim) bool { return c.lane == l }); i >= 0 {
		return l.pool.buffer[i]
	}
	return nil
}

// giveBack returns those of the claim's jobs that have not started.
func (c *claim) giveBack() {
	l, first := c.lane, c.next
	if first == len(c.jobs) {
		return
	}
	c.next = len(c.jobs)
	l.pool.buffer = slices.DeleteFunc(l.pool.buffer, func(other *claim) bool { return other == c })
	l.pool.buffered -= c.next - first
	l.inHand -= c.next - first
	l.settle(c, first, c.next, outcome{verdict: store.Unstarted}, nil)
}

// lose ends the handlers of a claim that may now be another worker's. Their
// results are still sent, and count if it is not.
func (c *claim) lose() {
	if c.ctx.Err() == nil {
		c.lane.pool.Log.Warn("worker lost its lease, and cancels its handlers", zap.String("queue", c.lane.Store.Name))
	}
	c.cancel(ErrLeaseLost)
	c.giveBack()
}

func (l *lane) loseAll() {
	for _, c := range l.claims {
		c.lose()
	}
}

// takeSettlements moves results from unsent to sending, unless the last ones
// are still there, and returns them with neighbours merged.
func (l *lane) takeSettlements() []store.Settlement {
	if len(l.sending) == 0 {
		// Jobs go back to the front of the list, so the newest must go first.
		slices.SortStableFunc(l.unsent, func(a, b settlement) int {
			order := cmp.Or(cmp.Compare(a.Claim, b.Claim), a.First-b.First)
			switch aBack, bBack := a.givesBack(), b.givesBack(); {
			case aBack && bBack:
				return -order
			case aBack:
				return 1
			case bBack:
				return -1
			}
			return order
		})
		n := 0
		for moves := 0; n < len(l.unsent) && moves < maxMoves; n++ {
			moves += l.unsent[n].moves()
		}
		l.sending = append(l.sending, l.unsent[:n]...)
		l.unsent = slices.Delete(l.unsent, 0, n)
	}

	var merged []store.Settlement
	for i := range l.sending {
		s := &l.sending[i].Settlement
		if n := len(merged) - 1; n >= 0 && (s.Verdict == store.Done || s.Verdict == store.Finish) &&
			merged[n].Verdict == s.Verdict && merged[n].Claim == s.Claim && merged[n].End == s.First {
			merged[n].End = s.End
		} else {
			merged = append(merged, *s)
		}
	}
	return merged
}

// confirmSettlements forgets the results that Redis now has.
func (l *lane) confirmSettlements(accepted bool) {
	var c *claim
	for i := range l.sending {
		s := &l.sending[i]
		if s.accepted != nil {
			s.accepted <- accepted
		}
		if c == nil || c.number != s.Claim {
			c = l.claims[s.Claim]
		}
		if c == nil || s.Verdict == store.Trial {
			continue
		}
		for index := s.First; index < s.End; index++ {
			if !c.settled[index] {
				c.settled[index] = true
				c.open--
			}
		}
		if c.open == 0 {
			c.cancel(nil)
			delete(l.claims, c.number)
		}
	}
	clear(l.sending)
	l.sending = l.sending[:0]
}

// reconcile compares what the lane holds with what Redis says it holds. They
// differ after a lost reply, a lost lease, or a failover that rolled Redis back.
func (l *lane) reconcile(held map[uint64]string) {
	for number, c := range l.claims {
		if _, ok := held[number]; !ok {
			l.wasReaped = true
			c.lose()
		}
	}
	for number, states := range held {
		c := l.claims[number]
		if c == nil {
			l.settle(&claim{number: number}, 0, len(states), outcome{verdict: store.Interrupt}, nil)
			continue
		}
		for index, settled := range c.settled {
			if settled && store.IsOpen(states, index) {
				l.settle(c, index, index+1, outcome{verdict: store.Interrupt}, nil)
			}
		}
	}
}
