package redistest

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// Mini starts a miniredis whose TTLs follow the clock, and returns it with a client.
func Mini(t TB) (*miniredis.Miniredis, *redis.Client) {
	t.Helper()
	mini := miniredis.NewMiniRedis()
	mini.ClockTTL(true)
	addr := loopbackAddr(reservePort(t))
	await(t, "miniredis to listen", func() error { return mini.StartAddr(addr) })
	t.Cleanup(mini.Close)
	return mini, closeAtCleanup(t, redis.NewClient(&redis.Options{Addr: addr}))
}

// Each runs test as the parallel subtests "miniredis" and "redis", each on an
// empty server of its own.
func Each(t *testing.T, test func(t *testing.T, rdb *redis.Client)) {
	t.Helper()
	t.Run("miniredis", func(t *testing.T) {
		t.Parallel()
		_, rdb := Mini(t)
		test(t, rdb)
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, Start(t).Client())
	})
}
