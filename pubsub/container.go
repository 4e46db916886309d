package pubsub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/logging"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
)

// ContainerConfig describes a Container. Its zero value works.
type ContainerConfig struct {
	// Middleware wraps the decoding and handling of every message. The default is none.
	Middleware []redisbus.Middleware
	// OnGap hears of each interruption once, with all the names affected, after
	// messages flow again. Close waits for it, so it must not wait for Close.
	// Gaps are logged in any case.
	OnGap func(redisbus.Gap)
	// OnError hears of a listener's error or panic, and of a name that Redis
	// refuses after a reconnect, for which m has only a Source. It runs where the
	// listener does, so different subscriptions call it concurrently. The
	// default logs the error.
	OnError func(ctx context.Context, m *redisbus.Meta, err error)
	// Logger defaults to warnings and errors on stderr.
	Logger *zap.Logger
}

// Container runs subscriptions on connections of its own, and restores them
// after any fault. Channels and patterns share one connection; shard channels
// share one for each master. It is safe for concurrent use.
type Container struct {
	cfg    ContainerConfig
	hub    *subscriber.Hub
	failed atomic.Uint64
}

// NewContainer returns a Container, which connects at its first Subscribe.
func NewContainer(rdb redis.UniversalClient, cfg ContainerConfig) (*Container, error) {
	t, err := topology.Of(rdb)
	if err == nil {
		err = checkMiddleware(cfg.Middleware)
	}
	if err != nil {
		return nil, fmt.Errorf("pubsub: new container: %w", err)
	}
	cfg.Logger, cfg.Middleware = logging.OrDefault(cfg.Logger), slices.Clone(cfg.Middleware)
	return &Container{cfg: cfg, hub: subscriber.New(t, subscriber.Config{Log: cfg.Logger, OnGap: cfg.OnGap})}, nil
}

func checkMiddleware(chain []redisbus.Middleware) error {
	if slices.ContainsFunc(chain, func(m redisbus.Middleware) bool { return m == nil }) {
		return errors.New("a Middleware is nil")
	}
	return nil
}

// Subscribe gives l the messages of t until the Subscription or the Container
// is closed. It returns once Redis has confirmed, so whatever is published
// afterwards arrives. If Redis refuses a name, none is subscribed. ctx bounds
// only this call.
func (c *Container) Subscribe(ctx context.Context, t Topic, l Listener, opts ...SubscribeOption) (*Subscription, error) {
	d := &delivery{container: c, listener: l}
	for _, opt := range opts {
		opt(&d.options)
	}
	names, err := t.resolve()
	if err = errors.Join(err, d.validate()); err != nil {
		return nil, failed("subscribe", err)
	}
	sub, err := c.hub.Subscribe(ctx, names, d.engineOptions())
	if err != nil {
		return nil, failed("subscribe", err)
	}
	return &Subscription{sub}, nil
}

// Close closes every subscription as [Subscription.Close] does, and then the
// connections. It interrupts any dial or backoff. The client stays open.
func (c *Container) Close(ctx context.Context) error {
	return failed("close", c.hub.Close(ctx))
}

// Health returns nil if every subscription is getting its messages, and
// otherwise says why one is not. It does no I/O, so it suits a readiness probe.
func (c *Container) Health() error {
	return failed("unhealthy", c.hub.Health())
}

// Stats is a Container's counters, which only grow, and its present size.
type Stats struct {
	Received   uint64 // messages read from Redis, however many subscriptions share them
	Failed     uint64 // deliveries that ended in an error or a panic
	Dropped    uint64 // deliveries lost to a full buffer or to Close
	Gaps       uint64 // gaps reported
	Reconnects uint64 // connections made after a fault

	Subscriptions int
	Connections   int
	Buffered      int // deliveries that wait for their listener
}

// Stats returns the counters. It does no I/O.
func (c *Container) Stats() Stats {
	s := c.hub.Stats()
	return Stats{
		Received: s.Received, Failed: c.failed.Load(), Dropped: s.Dropped, Gaps: s.Gaps, Reconnects: s.Reconnects,
		Subscriptions: s.Subscriptions, Connections: s.Connections, Buffered: s.Buffered,
	}
}

// failed says what err, if any, is about.
func failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pubsub: %s: %w", what, err)
}
