// Package keyspace reports what happens to keys, from Redis's keyspace
// notifications: writes, deletions, expiries and evictions.
//
// A [Watcher] checks that each server will really send the events, follows
// every master of a Cluster, and says when it may have missed some. Events are
// live and at most once, and expiries can be late, so use a delayed job of
// package queue for work that must happen.
package keyspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/logging"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
)

// recheckInterval is how soon a change of the flags under a Watcher is noticed.
const recheckInterval = 5 * time.Second

// Config describes a Watcher. Its zero value watches every change of every key
// in the client's database.
type Config struct {
	// Keys is a Redis glob. The default is all keys. See [Escape].
	Keys string
	// Events are the types wanted. The default is all that the server sends,
	// which must include those that "A" stands for in the server's
	// notify-keyspace-events setting.
	Events []EventType
	// AllDatabases watches them all. The default is the client's own.
	AllDatabases bool
	// Enable adds the flags that are missing to notify-keyspace-events on every
	// master, also after a restart or a failover, and leaves them on. By default
	// missing flags are an error.
	Enable bool
	// OnGap says that events may have been missed. It runs in order with the
	// handler, once they flow again. Close waits for it. Gaps are logged in any case.
	OnGap func(redisbus.Gap)
	// OnError hears of the handler's error or panic and, with a zero Event, of
	// a server that has stopped sending events. The default logs the error.
	OnError func(ctx context.Context, e Event, err error)
	// Logger defaults to warnings and errors on stderr.
	Logger *zap.Logger
}

// Watcher delivers keyspace events until it is closed.
type Watcher struct {
	cfg     Config
	hub     *subscriber.Hub
	handler subscriber.Handler[Event]
	// matchKeys says that the server's filter on Keys is absent or inexact.
	matchKeys bool
}

// Watch calls h for each event, one at a time, in each server's order. It
// returns once every master has confirmed, or [ErrDisabled] if one would send
// nothing. ctx bounds only this call.
func Watch(ctx context.Context, rdb redis.UniversalClient, h func(context.Context, Event) error, cfg Config) (*Watcher, error) {
	w, err := watch(ctx, rdb, h, cfg)
	if err != nil {
		return nil, fmt.Errorf("keyspace: watch: %w", err)
	}
	return w, nil
}

func watch(ctx context.Context, rdb redis.UniversalClient, h func(context.Context, Event) error, cfg Config) (*Watcher, error) {
	t, err := topology.Of(rdb)
	switch {
	case err != nil:
		return nil, err
	case h == nil:
		return nil, errors.New("the handler is nil")
	case slices.Contains(cfg.Events, ""):
		return nil, errors.New("an event type is empty")
	}
	cfg.Keys, cfg.Events, cfg.Logger = cmp.Or(cfg.Keys, "*"), slices.Clone(cfg.Events), logging.OrDefault(cfg.Logger)

	// Redis filters by key or by type, not both, and may have only one form on.
	selectors := []selector{byKey, byType}
	if cfg.Keys == "*" {
		slices.Reverse(selectors)
	}
	a := &auditor{log: cfg.Logger, enable: cfg.Enable, classes: classesOf(cfg.Events)}
	if _, err := invoke.Await(ctx, func() (struct{}, error) { return struct{}{}, a.prepare(ctx, t, selectors...) }); err != nil {
		return nil, err
	}

	w := &Watcher{
		cfg:       cfg,
		hub:       subscriber.New(t, subscriber.Config{Log: cfg.Logger, EveryMaster: true, Check: a.check, CheckInterval: recheckInterval}),
		handler:   subscriber.Handler[Event]{Func: h, OnError: cfg.OnError, Log: cfg.Logger},
		matchKeys: cfg.Keys != "*" && (a.selector == byType || cfg.AllDatabases),
	}
	options := subscriber.Options{
		OnMessage: w.deliver,
		OnError:   func(ctx context.Context, _ subscriber.Name, err error) { w.handler.Report(ctx, Event{}, err) },
	}
	if cfg.OnGap != nil {
		options.OnGap = func(_ context.Context, gap redisbus.Gap) { cfg.OnGap(gap) }
	}
	if _, err := w.hub.Subscribe(ctx, cfg.names(a.selector, a.db), options); err != nil {
		_ = w.hub.Close(ctx) // it has no events to lose
		return nil, err
	}
	return w, nil
}

// names returns what to subscribe to. No event matches two of them.
func (cfg *Config) names(via selector, db int) []subscriber.Name {
	database := strconv.Itoa(db)
	if cfg.AllDatabases {
		database = "*"
	}
	switch {
	case via == byKey:
		return subscriber.Names(subscriber.Pattern, via.channel(database, cfg.Keys))
	case len(cfg.Events) == 0:
		return subscriber.Names(subscriber.Pattern, via.channel(database, "*"))
	}
	names := make([]subscriber.Name, len(cfg.Events))
	for i, t := range cfg.Events {
		names[i] = subscriber.Name{Kind: subscriber.Channel, Text: via.channel(database, string(t))}
		if cfg.AllDatabases {
			names[i] = subscriber.Name{Kind: subscriber.Pattern, Text: via.channel(database, Escape(string(t)))}
		}
	}
	return names
}

func (w *Watcher) deliver(ctx context.Context, m subscriber.Message) {
	e, ok := parseEvent(m.Channel, m.Payload)
	switch {
	case !ok, strings.HasPrefix(e.Key, probePrefix):
	case len(w.cfg.Events) > 0 && !slices.Contains(w.cfg.Events, e.Type):
	case w.matchKeys && !match(w.cfg.Keys, e.Key):
	default:
		e.Node = m.Server
		w.handler.Handle(ctx, e)
	}
}

// Close unsubscribes, and waits until the events before it have been handled.
// If ctx ends first, it cancels the handler's context and returns an error that
// counts the events dropped. So, to stop without waiting, pass a context that
// has ended. Given the handler's own context, it does not wait for the handler.
func (w *Watcher) Close(ctx context.Context) error {
	if err := w.hub.Close(ctx); err != nil {
		return fmt.Errorf("keyspace: close: %w", err)
	}
	return nil
}

// Health returns nil if events flow from every master, and otherwise says why
// not. It does no I/O.
func (w *Watcher) Health() error {
	if err := w.hub.Health(); err != nil {
		return fmt.Errorf("keyspace: unhealthy: %w", err)
	}
	return nil
}

// Stats is a Watcher's counters, which only grow, and its present size.
type Stats struct {
	Received   uint64 // notifications read from Redis, before any filter of the Watcher's
	Failed     uint64 // calls of the handler that ended in an error or a panic
	Dropped    uint64 // notifications lost to a full buffer (64 MiB) or to Close
	Gaps       uint64 // gaps reported
	Reconnects uint64 // connections made after a fault

	Connections int
	Buffered    int // notifications that wait for the handler
}

// Stats returns the counters. It does no I/O.
func (w *Watcher) Stats() Stats {
	s := w.hub.Stats()
	return Stats{
		Received: s.Received, Failed: w.handler.Failed.Load(), Dropped: s.Dropped, Gaps: s.Gaps, Reconnects: s.Reconnects,
		Connections: s.Connections, Buffered: s.Buffered,
	}
}
