// Package subscriber is the one subscriber loop. It keeps a set of names
// subscribed through every fault, and says when messages may have been missed.
//
// A [Hub] has one route for each name that is wanted. A route is placed on a
// conn (on one for each master, if so configured) as a feed, and is live once
// Redis has confirmed all its feeds. A conn is never repaired: when it ends, its
// routes join an outage and are placed afresh, and the outage is reported as a
// gap once they are live again. Each [Subscription] has a mailbox, so no user
// code runs on a conn's goroutines or under the Hub's lock, which guards all of
// this state.
package subscriber

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/logging"
	"github.com/redisbus/redisbus/internal/mailbox"
	"github.com/redisbus/redisbus/internal/topology"
)

// Config describes a Hub. Its zero value works.
type Config struct {
	Log *zap.Logger
	// OnGap hears of each interruption once, on a goroutine of its own.
	OnGap func(redisbus.Gap)
	// EveryMaster subscribes each name on all masters of a Cluster, for
	// messages that do not leave their node.
	EveryMaster bool
	// Check, if set, vets a server before anything is subscribed there, and
	// again every CheckInterval. An error ends the connection.
	Check         func(context.Context, Server) error
	CheckInterval time.Duration
}

// Server is what Config.Check is asked about.
type Server struct {
	Topology topology.Topology
	Node     *redis.Client // as Topology knows it
	Client   *redis.Client // private, and cut when the context ends
	Fresh    bool          // this is the connection's first check
}

// Stats is a Hub's counters and gauges.
type Stats struct {
	Received, Dropped, Gaps, Reconnects  uint64
	Subscriptions, Connections, Buffered int
}

// Hub shares connections among subscriptions. It does nothing until the first.
type Hub struct {
	cfg      Config
	log      *zap.Logger
	topology topology.Topology // private from the first subscription on
	ctx      context.Context   // of the goroutines in workers
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	resurvey chan struct{}
	dropped  atomic.Uint64

	mu      sync.Mutex
	closed  bool
	notices *mailbox.Mailbox[struct{}] // runs OnGap; nil until the first subscription
	subs    map[*Subscription]struct{} // until their last handler has returned
	routes  map[routeKey]*route
	conns   map[place]*conn
	outages map[*outage]struct{}
	masters []*redis.Client // empty until the first survey
	home    *redis.Client   // the master for new channels and patterns
	stats   Stats

	patternsApart bool // no two patterns may share a conn
}

// New returns a Hub that opens its own connections to t's nodes.
func New(t topology.Topology, cfg Config) *Hub {
	h := &Hub{
		cfg:      cfg,
		log:      logging.OrDefault(cfg.Log),
		topology: t,
		resurvey: make(chan struct{}, 1),
		subs:     map[*Subscription]struct{}{},
		routes:   map[routeKey]*route{},
		conns:    map[place]*conn{},
		outages:  map[*outage]struct{}{},
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

// Subscribe returns once Redis has confirmed every name, or else subscribes to
// none of them.
func (h *Hub) Subscribe(ctx context.Context, names []Name, opts Options) (*Subscription, error) {
	h.mu.Lock()
	if h.closed {
		h.mu.Unlock()
		return nil, redisbus.ErrClosed
	}
	if h.notices == nil {
		h.notices = mailbox.New(mailbox.Config[struct{}]{Log: h.log})
		var release func()
		h.topology, release = h.topology.Private()
		h.workers.Go(func() {
			defer release()
			h.survey()
		})
	}
	s := h.newSubscription(opts)
	h.mu.Unlock()

	if err := s.Add(ctx, names); err != nil {
		_ = s.Close(context.Background()) // it has nothing to wait for or to lose
		return nil, err
	}
	return s, nil
}

// Close closes every subscription as [Subscription.Close] does, and every
// connection.
func (h *Hub) Close(ctx context.Context) error {
	h.mu.Lock()
	h.closed = true
	subs, notices := slices.Collect(maps.Keys(h.subs)), h.notices
	h.mu.Unlock()

	h.end(ctx, subs)
	h.cancel()
	h.workers.Wait()

	var errs []error
	for _, s := range subs {
		errs = append(errs, s.box.Close(ctx))
	}
	if notices != nil {
		errs = append(errs, notices.Close(ctx))
	}
	return errors.Join(errs...)
}

// Health returns nil if every subscription is getting its messages.
func (h *Hub) Health() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return redisbus.ErrClosed
	}
	for s := range h.subs {
		if err := s.health(); err != nil && !s.closed {
			return err
		}
	}
	return nil
}

// Stats returns the counters.
func (h *Hub) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := h.stats
	stats.Dropped = h.dropped.Load()
	for s := range h.subs {
		stats.Buffered += s.box.Len()
		if !s.closed {
			stats.Subscriptions++
		}
	}
	return stats
}

// announce logs and counts a gap, and passes it to OnGap.
func (h *Hub) announce(gap redisbus.Gap) {
	const shown = 10
	h.stats.Gaps++
	h.log.Warn("messages may have been missed",
		zap.Strings("sources", slices.Clone(gap.Sources[:min(len(gap.Sources), shown)])),
		zap.Duration("duration", gap.To.Sub(gap.From)), zap.Int("dropped", gap.Dropped), zap.Error(gap.Cause))
	if h.cfg.OnGap != nil {
		h.notices.Post(func(context.Context) { Guard(h.log, func() { h.cfg.OnGap(gap) }) })
	}
}

// poke wakes the goroutine that waits on a channel of capacity 1.
func poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
