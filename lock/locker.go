// Package lock is a distributed lock with the data layout of Redisson's RLock,
// so that Go and Java services exclude and wake each other.
//
// A held lock is a [Lease], whose context ends before the lock can lapse. A
// watchdog renews it, and waiters sleep until the release is published.
//
// No Redis lock stops a holder that was paused past its lease, or survives every
// failover. Where an overlap would do damage, set [Config].Fencing and have the
// protected resource check [Lease.Token].
package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/logging"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
	"github.com/redisbus/redisbus/internal/wire"
)

const (
	defaultLease  = 30 * time.Second
	shortestLease = 100 * time.Millisecond
)

var (
	// ErrHeld is returned by TryAcquire when another has the lock.
	ErrHeld = errors.New("the lock is held")
	// ErrLeaseLost means that the lock has lapsed, is about to, or was taken away.
	ErrLeaseLost = errors.New("the lock was lost")
	// ErrReleased is the cause of a Lease's context after Release.
	ErrReleased = errors.New("the lease was released")
)

// Config describes a Locker. Its zero value works.
type Config struct {
	// Lease is how long a lock outlives a holder that has died. It is renewed
	// every third of that. The default is 30 s, and the least is 100 ms.
	// One under about 27 s does not survive a missing replica: see Replicas.
	Lease time.Duration
	// Fixed turns renewal off, so that a lock is held for one Lease at most.
	Fixed bool
	// Fencing gives each acquisition a [Lease.Token]. Its counter, one key for
	// each name, stays in Redis for ever.
	Fencing bool
	// Replicas is how many must confirm an acquisition, a renewal or a release.
	// The default is all that the master has, and -1 means none. A missing replica
	// holds up renewals for 15 s, so a Lease under about 27 s is then lost.
	Replicas int
	// Logger defaults to warnings and errors on stderr.
	Logger *zap.Logger
}

// Locker acquires locks by name. It is safe for concurrent use, and one serves
// a whole process.
type Locker struct {
	cfg       Config
	topology  topology.Topology
	wires     *wire.Pool
	confirmed topology.Replication
	hub       *subscriber.Hub
	fallback  time.Duration
	linger    time.Duration
	id        string
	closing   context.Context
	close     context.CancelFunc

	lastHolder, acquired, lost atomic.Uint64
	noShards                   atomic.Bool

	mu     sync.Mutex
	holds  map[*hold]struct{}
	lines  map[string]*line
	doubts []doubt   // oldest first
	tasks  int       // calls and clean-ups under way
	idle   sync.Cond // tasks has reached 0
}

// New returns a Locker. It opens connections of its own as it needs them, with
// rdb's dialer, credentials and timeouts but without its hooks.
func New(rdb redis.UniversalClient, cfg Config) (*Locker, error) {
	t, err := topology.Of(rdb)
	cfg.Lease, cfg.Logger = cmp.Or(cfg.Lease, defaultLease).Truncate(time.Millisecond), logging.OrDefault(cfg.Logger)
	if err == nil && cfg.Lease < shortestLease {
		err = fmt.Errorf("the Lease must be at least %v", shortestLease)
	}
	if err != nil {
		return nil, fmt.Errorf("lock: new locker: %w", err)
	}
	l := &Locker{
		cfg:       cfg,
		topology:  t,
		confirmed: topology.Replication{Replicas: cfg.Replicas, Log: cfg.Logger},
		hub:       subscriber.New(t, subscriber.Config{Log: cfg.Logger}),
		fallback:  fallbackInterval,
		linger:    lingerTime,
		id:        rand.Text(),
		holds:     map[*hold]struct{}{},
		lines:     map[string]*line{},
	}
	l.wires, l.idle.L = wire.NewPool(t, l.heldNames), &l.mu
	l.closing, l.close = context.WithCancel(context.Background())
	return l, nil
}

func (l *Locker) heldNames() (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for h := range l.holds {
		names = append(names, h.name)
	}
	return names
}

// Do runs fn while holding a lock. fn's context ends with ctx or with the
// Lease's. The error is fn's, or its panic, joined with ErrLeaseLost if the lock did
// not last.
func (l *Locker) Do(ctx context.Context, name string, fn func(context.Context) error) (err error) {
	if fn == nil {
		return failed("do", name, errors.New("the function is nil"))
	}
	lease, err := l.Acquire(ctx, name)
	if err != nil {
		return err
	}
	defer func() {
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), tryPatience)
		defer cancel()
		if releaseErr := lease.Release(releasing); releaseErr != nil {
			err = errors.Join(err, releaseErr)
		}
	}()
	defer invoke.Recover(&err)
	inside, cancel := context.WithCancelCause(lease.mark(ctx))
	defer cancel(ErrReleased)
	defer context.AfterFunc(lease.ctx, func() { cancel(context.Cause(lease.ctx)) })()
	return fn(inside)
}

type tokenKey struct{}

// Token returns the [Lease.Token] of the innermost [Locker.Do] or
// [Lease.Context] that ctx comes from, or 0.
func Token(ctx context.Context) int64 {
	if lease, ok := ctx.Value(tokenKey{}).(*Lease); ok {
		return lease.Token()
	}
	return 0
}

// State is a lock as Redis has it. It is zero for a free lock.
type State struct {
	// Holder is "<client>:<thread>" for Redisson, and "<locker>:<number>" here.
	Holder string
	// Holds counts how often the holder has entered.
	Holds int
	// TTL is what is left of the lease. It is negative if there is no limit.
	TTL time.Duration
}

// Held reports whether anybody has the lock.
func (s State) Held() bool { return s != State{} }

// Inspect reads a lock, whoever has it.
func (l *Locker) Inspect(ctx context.Context, name string) (State, error) {
	if err := l.checkName(name); err != nil {
		return State{}, failed("inspect", name, err)
	}
	var fields []string
	err := l.persist(ctx, time.Now().Add(tryPatience), func() error {
		cmd, err := l.eval(ctx, unconfirmed, newCall(inspectScript, 1, name))
		if err == nil {
			fields, err = cmd.StringSlice()
		}
		return err
	})
	if err != nil || len(fields) == 0 {
		return State{}, failed("inspect", name, err)
	}
	holds, holdsErr := strconv.Atoi(fields[1])
	ttl, ttlErr := time.ParseDuration(fields[2] + "ms")
	if errors.Join(holdsErr, ttlErr) != nil {
		return State{}, failed("inspect", name, errors.New("the key is a hash, but no lock"))
	}
	return State{Holder: fields[0], Holds: holds, TTL: ttl}, nil
}

// ForceRelease frees a lock, whoever has it, and reports whether anybody did.
// That holder learns of it only at its next renewal. It is never resent, as a
// repeat could free the next holder's: see [redisbus.ErrOutcomeUnknown].
func (l *Locker) ForceRelease(ctx context.Context, name string) (bool, error) {
	if err := cmp.Or(ctx.Err(), l.checkName(name)); err != nil {
		return false, failed("force release", name, err)
	}
	held, err := l.evalHeld(ctx, unconfirmed, l.releaseCall(name, ""))
	if err != nil && !topology.Unsent(err) {
		err = fmt.Errorf("%w: %w", redisbus.ErrOutcomeUnknown, err)
	}
	return held, failed("force release", name, err)
}

// Close ends every wait and every Lease's context with [redisbus.ErrClosed], stops
// renewing, and waits until ctx ends for releases that are under way. It frees
// no lock, since a holder may still be inside: Release goes on working, and a
// lock that is not released lapses.
func (l *Locker) Close(ctx context.Context) error {
	defer l.wires.Close()
	l.mu.Lock()
	l.close()
	holds := slices.Collect(maps.Keys(l.holds))
	l.mu.Unlock()
	for _, h := range holds {
		_ = h.end(redisbus.ErrClosed) // it may have ended already
	}
	_ = l.hub.Close(invoke.Ended) // wake-ups are of no use now
	_, err := invoke.Await(ctx, func() (struct{}, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for l.tasks > 0 {
			l.idle.Wait()
		}
		return struct{}{}, nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && l.tasks > 0 {
		return fmt.Errorf("lock: close: %d calls are still under way: %w", l.tasks, err)
	}
	return nil
}

// Health returns nil unless the Locker is closed, or waiters cannot hear of
// releases and so depend on their timer. It does no I/O.
func (l *Locker) Health() error {
	if l.closing.Err() != nil {
		return redisbus.ErrClosed
	}
	if err := l.hub.Health(); err != nil {
		return fmt.Errorf("lock: unhealthy: %w", err)
	}
	return nil
}

// Stats is a Locker's counters, which only grow, and its present size.
type Stats struct {
	Acquired uint64 // locks taken, not counting re-entries
	Lost     uint64 // locks that ended with ErrLeaseLost

	Held    int
	Waiting int // calls of Acquire that wait for a release
}

// Stats returns the counters. It does no I/O.
func (l *Locker) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := Stats{Acquired: l.acquired.Load(), Lost: l.lost.Load(), Held: len(l.holds)}
	for _, line := range l.lines {
		stats.Waiting += line.waiters
	}
	return stats
}

// failed says what err, if any, is about.
func failed(what, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("lock: %s %q: %w", what, name, err)
}
