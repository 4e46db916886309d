package subscriber

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/invoke"
)

const (
	// surveyInterval is how often a Cluster is asked for its masters and slots.
	// A fault asks sooner, but no sooner than surveyPause.
	surveyInterval = time.Second
	surveyPause    = 50 * time.Millisecond
)

type routeKey struct {
	name  Name
	owner *Subscription // set if it shares no connection
}

// route is a name that is wanted, with those who want it.
type route struct {
	routeKey
	subs     []*Subscription
	requests []*request
	feeds    []*feed
	live     bool
	outage   *outage // not nil while it has subs and is not live

	// These describe the time since it was last live.
	failures int
	err      error
	told     bool // its subs have had OnError
}

// feed is a route's subscription on one conn.
type feed struct {
	route     *route
	conn      *conn
	confirmed bool
}

// place says which conn a feed belongs on. Shard channels have their own,
// because go-redis does not say whether a message came from one.
type place struct {
	node    *redis.Client
	sharded bool
	owner   *Subscription
	lane    int // above 0 only to keep patterns apart
}

func (s *Subscription) keyOf(name Name) routeKey {
	if s.opts.Block {
		return routeKey{name, s}
	}
	return routeKey{name: name}
}

func (h *Hub) routeFor(key routeKey) *route {
	r := h.routes[key]
	if r == nil {
		r = &route{routeKey: key}
		h.routes[key] = r
		h.place(r, h.nodesFor(r))
	}
	return r
}

// release gives up a route if nobody wants it any more.
func (h *Hub) release(r *route) {
	if len(r.subs) == 0 {
		h.excuse(r)
	}
	if !r.wanted() {
		delete(h.routes, r.routeKey)
		h.place(r, nil)
	}
}

func (r *route) wanted() bool { return len(r.subs)+len(r.requests) > 0 }

// lacks reports whether r has no feed on node.
func (r *route) lacks(node *redis.Client) bool {
	return !slices.ContainsFunc(r.feeds, func(f *feed) bool { return f.conn.node == node })
}

// addConns adds the conns that are delivering r's messages.
func (r *route) addConns(conns map[*conn]struct{}) {
	for _, f := range r.feeds {
		if f.confirmed {
			conns[f.conn] = struct{}{}
		}
	}
}

// nodesFor returns where r should be subscribed. It does no I/O, since the
// cluster client has its slot map once there are masters.
func (h *Hub) nodesFor(r *route) []*redis.Client {
	switch {
	case len(h.masters) == 0 || h.cfg.EveryMaster:
		return h.masters
	case r.name.Kind == Shard:
		node, err := h.topology.NodeFor(h.ctx, r.name.Text)
		if err != nil {
			return nil
		}
		return []*redis.Client{node}
	case len(r.feeds) > 0 && slices.Contains(h.masters, r.feeds[0].conn.node):
		return []*redis.Client{r.feeds[0].conn.node}
	}
	return []*redis.Client{h.home}
}

// place makes r's feeds match nodes, and reports whether any had to change.
func (h *Hub) place(r *route, nodes []*redis.Client) (changed bool) {
	r.feeds = slices.DeleteFunc(r.feeds, func(f *feed) bool {
		stays := slices.Contains(nodes, f.conn.node)
		if !stays {
			changed = true
			delete(f.conn.feeds, r.name)
			f.conn.send(command{verb: unsubscribe, feed: f})
		}
		return !stays
	})
	for _, node := range nodes {
		if !r.lacks(node) {
			continue
		}
		changed = true
		f := &feed{route: r, conn: h.connAt(h.placeFor(r, node), r.failures)}
		r.feeds, f.conn.feeds[r.name] = append(r.feeds, f), f
		f.conn.send(command{verb: subscribe, feed: f})
	}
	return changed
}

// review makes r live if all its feeds are confirmed.
func (h *Hub) review(r *route) {
	h.setLive(r, len(r.feeds) > 0 && !slices.ContainsFunc(r.feeds, func(f *feed) bool { return !f.confirmed }))
}

// setLive also brings up to date whatever waits for r.
func (h *Hub) setLive(r *route, live bool) {
	if live == r.live {
		return
	}
	r.live = live
	change := 1
	if live {
		change, r.failures, r.err, r.told = -1, 0, nil, false
	}
	if r.outage != nil {
		h.count(r.outage, change)
	}
	for _, req := range slices.Clone(r.requests) {
		if req.missing += change; req.missing == 0 {
			h.settle(req, nil)
		}
	}
}

// survey follows the masters and the slots until the Hub closes.
func (h *Hub) survey() {
	for failures := 0; ; {
		masters, err := invoke.Await(h.ctx, func() ([]*redis.Client, error) { return h.topology.Owners(h.ctx) })
		if err == nil && len(masters) == 0 {
			err = errNoMasters
		}
		h.mu.Lock()
		if err == nil {
			h.adopt(masters)
		} else if len(h.masters) == 0 {
			h.fail(slices.Collect(maps.Values(h.routes)), err, time.Now())
		}
		wait := surveyInterval
		if h.recentMove() != nil { // the node that answered may not have known yet
			wait = surveyPause
		}
		h.mu.Unlock()

		if err != nil {
			failures++
			wait = backoff.Reconnect(failures)
		}
		if !h.topology.IsCluster() && err == nil || !backoff.Sleep(h.ctx, surveyPause) {
			return
		}
		select {
		case <-h.resurvey:
		case <-time.After(wait):
		case <-h.ctx.Done():
			return
		}
	}
}

// adopt moves the routes that a change of masters or slots has misplaced.
func (h *Hub) adopt(masters []*redis.Client) {
	h.masters = masters
	if !slices.Contains(masters, h.home) {
		h.moveHome()
	}
	var (
		moved []*route
		from  = time.Now().Add(-switchMargin)
	)
	for _, r := range h.routes {
		for _, f := range r.feeds {
			if f.confirmed {
				from = earlier(from, f.conn.proven)
			}
		}
		nodes := h.nodesFor(r)
		if slices.ContainsFunc(nodes, r.lacks) {
			r.failures = min(r.failures, 1) // a new master must not wait out the old one's backoff
		}
		if h.place(r, nodes) {
			moved = append(moved, r)
		}
	}
	h.interrupt(moved, errMoved, from)
	for _, r := range moved {
		h.review(r)
	}
	for at, c := range h.conns {
		if len(c.feeds) == 0 && !slices.Contains(masters, at.node) {
			h.retire(c)
		}
	}
}

// moveHome picks another master at random, which spreads a fleet's subscribers.
func (h *Hub) moveHome() {
	if others := without(slices.Clone(h.masters), h.home); len(others) > 0 {
		h.home = others[rand.N(len(others))]
	}
}
