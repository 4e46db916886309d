package queue

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/logging"
	"github.com/redisbus/redisbus/internal/store"
	"github.com/redisbus/redisbus/internal/topology"
)

// Config is the rules of a queue, or of a fan-out and its groups. It is not
// stored in Redis: each process applies its own.
type Config struct {
	// Codec encodes payloads. The default is [codec.Default].
	Codec codec.Codec
	// MaxPayload is the largest payload in bytes. A larger one is refused on
	// sending, and dead-lettered on receipt. The default is 8 MiB.
	MaxPayload int
	// Middleware wraps each send. The default is none.
	Middleware []redisbus.Middleware
	// MaxLen refuses jobs with [ErrFull] while so many are ready or scheduled,
	// in any one group of a fan-out. The default is no limit.
	MaxLen int
	// DedupWindow is how long an [ID] stays taken after its job has ended.
	// The default is 5 minutes; 1 ms frees it at once.
	DedupWindow time.Duration
	// Replicas is how many replicas must confirm a send. The default is all
	// that the master has, and a missing one holds sends back for 15 s. With a
	// number, sends fail for as long as there are fewer. -1 waits for none.
	Replicas int

	// MaxAttempts is how often a job may fail before it is dead-lettered.
	// The default is 10.
	MaxAttempts int
	// Backoff returns the wait after the given failed attempt, from 1. By
	// default it is 1 s, doubling up to 10 minutes, less up to half at random.
	Backoff func(attempt int) time.Duration
	// Timeout ends the context of each attempt. The default is no limit.
	Timeout time.Duration
	// RateLimit is the most jobs a second that all workers together take,
	// evenly spaced. Every worker must set it. The default is no limit.
	RateLimit float64
	// MaxDead keeps only the newest dead letters. The default is to keep all.
	MaxDead int

	// Plain sends bare payloads, for consumers that BRPOP the list themselves.
	// Such jobs have no ID until claimed, and take no options or headers.
	Plain bool
	// AtMostOnce makes workers take jobs with BRPOP. A job is never repeated,
	// and is lost if its worker dies or the reply does not arrive.
	AtMostOnce bool

	// Logger receives warnings and errors. The default writes them to stderr.
	Logger *zap.Logger
}

func (c Config) withDefaults() Config {
	c.Middleware = slices.Clone(c.Middleware)
	c.DedupWindow = cmp.Or(c.DedupWindow, 5*time.Minute)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 10)
	if c.AtMostOnce {
		c.MaxAttempts = 1
	}
	if c.Backoff == nil {
		c.Backoff = func(attempt int) time.Duration { return backoff.Delay(attempt, time.Second, 10*time.Minute) }
	}
	c.Logger = logging.OrDefault(c.Logger)
	return c
}

func (c Config) validate() error {
	switch {
	case math.IsNaN(c.RateLimit) || math.IsInf(c.RateLimit, 0):
		return fmt.Errorf("RateLimit is %v: leave it 0 for no limit", c.RateLimit)
	case c.Timeout > 0 && c.Timeout < time.Millisecond:
		return fmt.Errorf("the Timeout is %v, and must be at least 1ms", c.Timeout)
	case c.AtMostOnce && (c.MaxAttempts > 1 || c.Backoff != nil):
		return errors.New("AtMostOnce runs a job once, so it takes no MaxAttempts or Backoff")
	case c.AtMostOnce && c.RateLimit > 0:
		return errors.New("AtMostOnce takes jobs with BRPOP, which cannot keep a RateLimit")
	}
	return errors.Join(
		notNegative("MaxPayload", c.MaxPayload), notNegative("MaxLen", c.MaxLen), notNegative("DedupWindow", c.DedupWindow),
		notNegative("MaxAttempts", c.MaxAttempts), notNegative("Timeout", c.Timeout), notNegative("RateLimit", c.RateLimit),
		notNegative("MaxDead", c.MaxDead), noNilMiddleware(c.Middleware),
	)
}

// open checks the config and returns the named store.
func (c Config) open(rdb redis.UniversalClient, kind func(store.Server, string) (*store.Store, error), name string) (*store.Store, error) {
	server, err := serverOf(rdb, c)
	if err != nil {
		return nil, err
	}
	s, err := kind(server, name)
	if err != nil {
		return nil, err
	}
	return s, s.Wrap(c.validate())
}

func serverOf(rdb redis.UniversalClient, c Config) (store.Server, error) {
	t, err := topology.Of(rdb)
	return store.Server{Topology: t, Replicas: c.Replicas, Log: logging.OrDefault(c.Logger)}, err
}

func notNegative[N int | float64 | time.Duration](field string, value N) error {
	if value < 0 {
		return fmt.Errorf("%s is %v, and must not be negative", field, value)
	}
	return nil
}

func noNilMiddleware(chain []redisbus.Middleware) error {
	if i := slices.IndexFunc(chain, func(m redisbus.Middleware) bool { return m == nil }); i >= 0 {
		return fmt.Errorf("the Middleware at index %d is nil", i)
	}
	return nil
}
