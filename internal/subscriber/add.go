package subscriber

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redisbus/redisbus"
)

// How long a request outlasts faults. In a Cluster, another node or a newer slot
// map often cures them. Under Sentinel, go-redis must time out on a silent sentinel.
const (
	clusterPatience  = 3 * time.Second
	sentinelPatience = 12 * time.Second
)

// request is a call of Add that waits for its routes to be live. Until they
// all are, its Subscription gets messages from none of them.
type request struct {
	sub      *Subscription
	routes   []*route
	missing  int // routes that are not live
	started  time.Time
	setbacks int
	lastErr  error
	done     chan error
}

// Add returns once Redis has confirmed every name, or else adds none of them.
func (s *Subscription) Add(ctx context.Context, names []Name) error {
	if s.opts.Wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.opts.Wait, fmt.Errorf("no confirmation from Redis within %v", s.opts.Wait))
		defer cancel()
	}
	// Other subscriptions may have some of the names already. What is on its
	// way to them was published too early for this one.
	h, shared := s.hub, map[*conn]struct{}{}
	h.mu.Lock()
	for _, name := range names {
		if r := h.routes[s.keyOf(name)]; r != nil {
			for _, f := range r.feeds { // unconfirmed ones too: the confirmation may be on its way
				shared[f.conn] = struct{}{}
			}
		}
	}
	h.mu.Unlock()
	if _ = h.roundTrip(ctx, shared); ctx.Err() != nil {
		return context.Cause(ctx)
	}

	req := &request{sub: s, started: time.Now(), done: make(chan error, 1)}
	h.mu.Lock()
	h.begin(req, names)
	h.mu.Unlock()
	select {
	case err := <-req.done:
		return err
	case <-ctx.Done():
	}

	err := context.Cause(ctx)
	h.mu.Lock()
	if req.lastErr != nil {
		err = fmt.Errorf("%w, after: %w", err, req.lastErr)
	}
	h.settle(req, err)
	h.mu.Unlock()
	return <-req.done
}

func (h *Hub) begin(req *request, names []Name) {
	s := req.sub
	s.requests[req] = struct{}{}
	if s.closed {
		h.settle(req, redisbus.ErrClosed)
		return
	}
	for _, name := range names {
		r := h.routeFor(s.keyOf(name))
		if slices.Contains(r.requests, req) {
			continue
		}
		r.requests, req.routes = append(r.requests, req), append(req.routes, r)
		if !r.live {
			req.missing++
		}
	}
	if req.missing == 0 {
		h.settle(req, nil)
	}
}

// settle ends a request, unless it has ended. Without an error, the
// Subscription joins its routes.
func (h *Hub) settle(req *request, err error) {
	s := req.sub
	if _, open := s.requests[req]; !open {
		return
	}
	delete(s.requests, req)
	for _, r := range req.routes {
		r.requests = without(r.requests, req)
		if err == nil && s.routes[r.name] == nil {
			s.routes[r.name], r.subs = r, append(r.subs, s)
			s.postChange(r.name, true)
		}
		h.release(r)
	}
	req.done <- err
}

// setBack tells a request of a fault. One fault is always forgiven, since a
// connection may have died just before the request.
func (h *Hub) setBack(req *request, name Name, err error) {
	req.setbacks++
	req.lastErr = fmt.Errorf("%v: %w", name, err)
	patient := req.setbacks == 1 || req.sub.opts.Wait > 0 || time.Since(req.started) < h.patience()
	if !patient || !passing(err) {
		h.settle(req, req.lastErr)
	}
}

func (h *Hub) patience() time.Duration {
	switch {
	case h.topology.IsCluster():
		return clusterPatience
	case h.topology.IsSentinel():
		return sentinelPatience
	}
	return 0
}

func without[E comparable](list []E, unwanted E) []E {
	return slices.DeleteFunc(list, func(e E) bool { return e == unwanted })
}
