// Package bustest tests code that uses redisbus, with no Redis installed and no
// sleeps. The real queues, workers and publishers run on an embedded server
// whose clock moves only when the test says so.
//
// What goes wrong fails the test, so call from the test's own goroutine.
package bustest

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/queue"
)

// TB is the part of [testing.TB] that this package uses.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Bus is one test's own server.
type Bus struct {
	// Client is the client to give to the code under test.
	Client *redis.Client

	t        TB
	server   *miniredis.Miniredis
	patience time.Duration // how long queues may take to become idle

	mu        sync.Mutex
	now       time.Time
	published map[string][]string // by channel
}

// New starts an empty server, which ends with the test.
func New(t TB) *Bus {
	t.Helper()
	b := &Bus{
		t: t, server: miniredis.NewMiniRedis(), patience: 30 * time.Second,
		now: time.Now().Truncate(time.Millisecond), published: map[string][]string{},
	}
	b.server.SetTime(b.now)
	b.server.ClockTTL(true)
	b.must(b.server.Start())
	b.server.Server().SetPreHook(b.intercept)
	b.Client = redis.NewClient(&redis.Options{Addr: b.server.Addr()})
	t.Cleanup(func() {
		_ = b.Client.Close() // the test may have closed it
		b.server.Close()
	})
	return b
}

// intercept sees each command before the server does, those of scripts too, and
// reports whether it has answered.
func (b *Bus) intercept(peer *server.Peer, command string, args ...string) (answered bool) {
	switch {
	case command == "PUBLISH" && len(args) == 2:
		b.mu.Lock()
		defer b.mu.Unlock()
		b.published[args[0]] = append(b.published[args[0]], args[1])
	case command == "HSET" && len(args) == 3 && strings.HasPrefix(args[0], "redisbus:") && strings.HasSuffix(args[0], ":meta") && args[1] == "turn":
		// Under a RateLimit, the next job's turn would never come on a clock that stands still.
		peer.WriteInt(1)
		return true
	}
	return false
}

// Now returns the server's time, which [queue.At] goes by. It starts as the real
// time, and then only [Bus.Advance] moves it.
func (b *Bus) Now() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.now
}

// Advance moves the server's clock forward. Delays and retries fall due, keys
// and job IDs expire, and running workers notice at once. Timers in the process,
// such as a handler's Timeout, go by the real clock.
func (b *Bus) Advance(d time.Duration) {
	b.t.Helper()
	if d < 0 {
		b.t.Fatalf("bustest: cannot advance by %v: time only moves forward", d)
	}
	b.mu.Lock()
	b.now = b.now.Add(d)
	b.mu.Unlock()
	b.server.SetTime(b.Now())

	names, err := queue.Names(context.Background(), b.Client)
	b.must(err)
	for _, name := range names {
		admin, err := queue.NewAdmin(b.Client, name)
		b.must(err)
		b.wake(admin)
	}
}

// wake has an idle worker look at its queue again, as resuming does.
func (b *Bus) wake(admin *queue.Admin) {
	b.t.Helper()
	if !b.stats(admin).Paused {
		b.must(admin.Resume(context.Background()))
	}
}

func (b *Bus) stats(admin *queue.Admin) queue.Stats {
	b.t.Helper()
	stats, err := admin.Stats(context.Background())
	b.must(err)
	return stats
}

func (b *Bus) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("bustest: %v", err)
	}
}
