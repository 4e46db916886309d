package subscriber

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redisbus/redisbus"
)

// leaveTimeout bounds the wait for Redis when names are removed, so that a
// silent link cannot hold up a shutdown.
const leaveTimeout = time.Second

var errNoFarewell = errors.New("unsubscribed before Redis had answered")

// Remove unsubscribes from names, after taking in what was published to them
// before the call. They are gone when it returns, even if ctx has ended.
func (s *Subscription) Remove(ctx context.Context, names []Name) error {
	s.hub.mu.Lock()
	closed := s.closed
	s.hub.mu.Unlock()
	if closed {
		return redisbus.ErrClosed
	}
	s.hub.leave(ctx, map[*Subscription][]Name{s: names})
	return nil
}

// Close removes every name and then closes the mailbox, which see.
func (s *Subscription) Close(ctx context.Context) error {
	h := s.hub
	h.end(ctx, []*Subscription{s})
	err := s.box.Close(ctx)
	forget := func() {
		<-s.box.Done()
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.subs, s)
	}
	select {
	case <-s.box.Done():
		forget()
	default:
		go forget() // Hub.Close must still wait for the handler
	}
	return err
}

// end detaches subscriptions for good, and seals their mailboxes.
func (h *Hub) end(ctx context.Context, subs []*Subscription) {
	leaving := map[*Subscription][]Name{}
	h.mu.Lock()
	for _, s := range subs {
		s.closed = true
		if ctx.Err() != nil { // the caller will not wait for farewells
			s.box.Seal()
		}
		for req := range s.requests {
			h.settle(req, redisbus.ErrClosed)
		}
		leaving[s] = slices.SortedFunc(maps.Keys(s.routes), compareNames)
	}
	h.mu.Unlock()

	h.leave(ctx, leaving)

	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range subs {
		s.box.Seal()
	}
	for at, c := range h.conns {
		if _, ended := leaving[at.owner]; ended {
			h.retire(c)
		}
	}
}

// leave takes names from subscriptions. The first round trip brings in the
// messages on their way, and the second makes sure that Redis no longer counts
// this subscriber.
func (h *Hub) leave(ctx context.Context, leaving map[*Subscription][]Name) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()

	conns := map[*conn]struct{}{}
	h.mu.Lock()
	for s, names := range leaving {
		for _, name := range names {
			if r := s.routes[name]; r != nil {
				r.addConns(conns)
			}
		}
	}
	asked := time.Now()
	h.mu.Unlock()
	_ = h.roundTrip(ctx, conns) // detach finds out which did not answer

	h.mu.Lock()
	for s, names := range leaving {
		h.detach(s, names, asked)
	}
	h.mu.Unlock()
	_ = h.roundTrip(ctx, conns) // a lost connection has no subscriptions either
}

// detach gives s a last gap for those of the names that may have lost a
// message published before asked, since no later report will reach it.
func (h *Hub) detach(s *Subscription, names []Name, asked time.Time) {
	var (
		unsure []*route
		doubt  = outage{from: asked, cause: errNoFarewell}
	)
	for _, name := range names {
		r := s.routes[name]
		if r == nil {
			continue
		}
		from := asked
		for _, f := range r.feeds {
			from = earlier(from, f.conn.proven)
		}
		if r.outage != nil {
			from, doubt.cause = earlier(from, r.outage.from), r.outage.cause
		}
		if from.Before(asked) {
			unsure, doubt.from = append(unsure, r), earlier(doubt.from, from)
		}
	}
	if len(unsure) > 0 {
		s.postGap(doubt.gap(unsure))
	}
	for _, name := range names {
		if r := s.routes[name]; r != nil {
			delete(s.routes, name)
			r.subs = without(r.subs, s)
			s.postChange(name, false)
			h.release(r)
		}
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
