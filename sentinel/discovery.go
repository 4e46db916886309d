package sentinel

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/logging"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
)

// forgetAfter keeps replaced sentinels from piling up.
const forgetAfter = 24 * time.Hour

// DiscoveryConfig describes a Discovery. Its zero value works.
type DiscoveryConfig struct {
	// OnHello, if set, gets every announcement, one at a time.
	OnHello func(context.Context, Hello) error
	// OnGap says that announcements may have been missed. Close waits for it.
	// By default gaps are only logged.
	OnGap func(redisbus.Gap)
	// OnError hears of OnHello's error or panic and, with a zero Hello, of a
	// malformed announcement or a refused subscription. The default logs the error.
	OnError func(ctx context.Context, h Hello, err error)
	// Logger defaults to warnings and errors on stderr.
	Logger *zap.Logger
}

// Peer is a sentinel's latest announcement, and when it was heard.
type Peer struct {
	Hello
	LastHeard time.Time
}

// Discovery keeps the set of sentinels that monitor a data node.
type Discovery struct {
	hub     *subscriber.Hub
	handler subscriber.Handler[Hello]

	mu    sync.Mutex
	peers []Peer
}

// Discover listens to the announcements on a data node: rdb is a client of a
// master or a replica, not of a sentinel. It returns once subscribed, and knows
// every live sentinel about two seconds later. ctx bounds only this call.
func Discover(ctx context.Context, rdb redis.UniversalClient, cfg DiscoveryConfig) (*Discovery, error) {
	t, err := topology.Of(rdb)
	if err != nil {
		return nil, failed("discover", err)
	}
	log := logging.OrDefault(cfg.Logger)
	d := &Discovery{
		hub:     subscriber.New(t, subscriber.Config{Log: log, OnGap: cfg.OnGap}),
		handler: subscriber.Handler[Hello]{Func: cfg.OnHello, OnError: cfg.OnError, Log: log},
	}
	if _, err := d.hub.Subscribe(ctx, subscriber.Names(subscriber.Channel, helloChannel), subscriber.Options{
		OnMessage: d.hear,
		OnError:   func(ctx context.Context, _ subscriber.Name, err error) { d.handler.Report(ctx, Hello{}, err) },
	}); err != nil {
		_ = d.hub.Close(ctx) // it has no announcements to lose
		return nil, failed("discover", err)
	}
	return d, nil
}

func (d *Discovery) hear(ctx context.Context, m subscriber.Message) {
	hello, err := parseHello(m.Payload)
	if err != nil {
		d.handler.Report(ctx, Hello{}, err)
		return
	}
	d.mu.Lock()
	// A sentinel may move and keep its run ID, or be replaced at its address.
	d.peers = append(slices.DeleteFunc(d.peers, func(p Peer) bool {
		return p.RunID == hello.RunID || p.Addr == hello.Addr || time.Since(p.LastHeard) > forgetAfter
	}), Peer{hello, time.Now()})
	d.mu.Unlock()
	if d.handler.Func != nil {
		d.handler.Handle(ctx, hello)
	}
}

// Sentinels returns those heard so far, by address. One that has been silent
// for a day is forgotten.
func (d *Discovery) Sentinels() []Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(slices.Values(d.peers), func(a, b Peer) int { return strings.Compare(a.Addr, b.Addr) })
}

// Health returns nil while the Discovery is subscribed. It does no I/O.
func (d *Discovery) Health() error { return failed("unhealthy", d.hub.Health()) }

// Stats returns the counters. It does no I/O.
func (d *Discovery) Stats() Stats {
	hub := d.hub.Stats()
	stats := Stats{Failed: d.handler.Failed.Load(), Gaps: hub.Gaps}
	stats.add(hub)
	return stats
}

// Close stops listening, as [Watcher.Close] does.
func (d *Discovery) Close(ctx context.Context) error { return failed("close", d.hub.Close(ctx)) }
