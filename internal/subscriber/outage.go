package subscriber

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
)

const (
	// switchMargin is how long another master may have been taking messages
	// before news of it arrives, while the old one still answers pings.
	switchMargin = 5 * time.Second
	// refusalPause caps the wait before a refused name is asked for again.
	refusalPause = 5 * time.Second
)

var (
	errMoved     = errors.New("a slot or a master of the cluster has changed")
	errNoMasters = errors.New("the cluster has no master")
)

// Unfit marks an error of Config.Check as a verdict on the server, which
// trying again will not change.
func Unfit(err error) error { return unfitError{err} }

type unfitError struct{ error }

func (e unfitError) Unwrap() error { return e.error }

// passing reports whether time alone may cure err.
func passing(err error) bool {
	_, unfit := errors.AsType[unfitError](err)
	return !unfit && !errors.Is(err, ErrNoShards) && topology.Transient(err)
}

// outage is one interruption. It lasts until all its routes are live at once.
type outage struct {
	routes  map[*route]struct{}
	missing int // routes that are not live
	from    time.Time
	noticed time.Time
	cause   error
}

func (o *outage) gap(routes []*route) redisbus.Gap {
	sources := make([]string, len(routes))
	for i, r := range routes {
		sources[i] = r.name.Text
	}
	slices.Sort(sources)
	return redisbus.Gap{Sources: slices.Compact(sources), From: o.from, To: time.Now(), Cause: o.cause}
}

// interrupt marks routes as not live, and as missing messages since from.
// Those that are in no outage yet share a new one.
func (h *Hub) interrupt(routes []*route, cause error, from time.Time) {
	var shared *outage
	for _, r := range routes {
		h.setLive(r, false)
		r.err = cause
		if r.outage == nil && len(r.subs) > 0 {
			if shared == nil {
				shared = h.outageFor(cause)
			}
			r.outage, shared.routes[r] = shared, struct{}{}
			shared.missing++
		}
		if r.outage != nil {
			r.outage.from = earlier(r.outage.from, from)
		}
	}
}

// outageFor starts an outage. Redis announces one change of a Cluster channel
// by channel, so those announcements share theirs.
func (h *Hub) outageFor(cause error) *outage {
	if o := h.recentMove(); o != nil && errors.Is(cause, errMoved) {
		return o
	}
	o := &outage{routes: map[*route]struct{}{}, from: time.Now(), noticed: time.Now(), cause: cause}
	h.outages[o] = struct{}{}
	h.log.Warn("subscriptions are interrupted", zap.Error(cause))
	return o
}

// recentMove returns the outage, if any, of a change in the Cluster that is
// still being followed.
func (h *Hub) recentMove() *outage {
	for o := range h.outages {
		if errors.Is(o.cause, errMoved) && time.Since(o.noticed) < surveyInterval {
			return o
		}
	}
	return nil
}

// count changes the number of routes that o waits for, and reports o at zero.
func (h *Hub) count(o *outage, change int) {
	if o.missing += change; o.missing > 0 {
		return
	}
	delete(h.outages, o)
	affected := map[*Subscription][]*route{}
	for r := range o.routes {
		r.outage = nil
		for _, s := range r.subs {
			affected[s] = append(affected[s], r)
		}
	}
	for s, routes := range affected {
		s.postGap(o.gap(routes))
	}
	if len(o.routes) > 0 {
		h.announce(o.gap(slices.Collect(maps.Keys(o.routes))))
	}
}

// excuse takes r out of its outage, if it has one.
func (h *Hub) excuse(r *route) {
	o := r.outage
	if o == nil {
		return
	}
	r.outage = nil
	delete(o.routes, r)
	if !r.live {
		h.count(o, -1)
	}
}

// fail records a fault of routes that have lost a feed or its confirmation,
// and tells those who should know.
func (h *Hub) fail(routes []*route, err error, from time.Time) {
	h.interrupt(routes, err, from)
	var (
		requests = map[*request]Name{}
		subs     = map[*Subscription]Name{}
		lasting  = !passing(err)
	)
	for _, r := range routes {
		r.failures++
		for _, req := range r.requests {
			requests[req] = r.name
		}
		if lasting && !r.told {
			r.told = true
			for _, s := range r.subs {
				subs[s] = r.name
			}
		}
	}
	for req, name := range requests {
		h.setBack(req, name, err)
	}
	for s, name := range subs {
		if s.opts.OnError != nil {
			s.post(func(ctx context.Context) { s.opts.OnError(ctx, name, fmt.Errorf("resubscribe to %v: %w", name, err)) })
		}
	}
	poke(h.resurvey)
}

// lose deals with the end of a conn, and places its routes afresh.
func (h *Hub) lose(c *conn, cause error) {
	h.retire(c)
	c.abandonCommands(cause)
	var routes []*route
	for _, f := range c.feeds {
		f.route.feeds = without(f.route.feeds, f)
		routes = append(routes, f.route)
	}
	clear(c.feeds)
	if len(routes) == 0 {
		return
	}
	if c.node == h.home && !c.sharded {
		h.moveHome()
	}
	from := c.proven
	if errors.Is(cause, topology.ErrMasterChanged) {
		from = from.Add(-switchMargin)
	} else if _, unfit := errors.AsType[unfitError](cause); unfit {
		from = earlier(from, c.checked)
	}
	h.log.Debug("a subscriber connection has ended", zap.String("addr", c.node.Options().Addr), zap.Error(cause))
	h.fail(routes, cause, from)
	for _, r := range routes {
		if r.wanted() {
			h.place(r, h.nodesFor(r))
			h.review(r)
		}
	}
}

// refuse deals with a feed that Redis turned down or took away, and asks for
// it again later: a slot settles, and a permission may come back.
func (h *Hub) refuse(f *feed, err error, from time.Time) {
	r := f.route
	f.confirmed = false
	pause := backoff.Reconnect(r.failures + 1)
	if errors.Is(err, errMoved) {
		// Let a survey find the new owner: a demoted master would take the
		// channel back, only for it to be moved again.
		pause = surveyInterval
	} else if !passing(err) {
		pause = backoff.Delay(r.failures+1, refusalPause/10, refusalPause)
		if o := r.outage; o != nil && len(o.routes) > 1 { // the others' gap must not wait for it
			from = earlier(from, o.from)
			h.excuse(r)
		}
	}
	h.fail([]*route{r}, err, from)
	time.AfterFunc(pause, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if f.current() {
			f.conn.send(command{verb: subscribe, feed: f})
		}
	})
}

// current reports whether f has been neither removed nor lost.
func (f *feed) current() bool { return f.conn.feeds[f.route.name] == f }
