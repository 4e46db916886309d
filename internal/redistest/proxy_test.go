package redistest_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

// proxied returns a proxy, an impatient client already connected through it,
// and a client that goes straight to the server.
func proxied(t *testing.T) (proxy *redistest.Proxy, through, direct *redis.Client) {
	t.Helper()
	mini, direct := redistest.Mini(t)
	proxy = redistest.NewProxy(t, mini.Addr())
	through = proxy.Client(impatient)
	require.NoError(t, through.Ping(t.Context()).Err())
	return proxy, through, direct
}

func TestProxyCutClosesConnections(t *testing.T) {
	t.Parallel()
	proxy, rdb, _ := proxied(t)
	conn := rdb.Conn()
	defer conn.Close()
	require.NoError(t, conn.Ping(t.Context()).Err())
	require.Equal(t, 1, proxy.Connections())

	proxy.Cut()
	require.Zero(t, proxy.Connections())
	require.Error(t, conn.Ping(t.Context()).Err())
	require.NoError(t, rdb.Ping(t.Context()).Err())
}

func TestProxySilenceSparesNewConnections(t *testing.T) {
	t.Parallel()
	proxy, rdb, direct := proxied(t)
	proxy.Silence()
	require.ErrorContains(t, rdb.Incr(t.Context(), "n").Err(), "timeout")
	require.Zero(t, direct.Exists(t.Context(), "n").Val())
	redistest.Eventually(t, "the client to hang up", func() bool { return proxy.Connections() == 0 })
	require.NoError(t, rdb.Ping(t.Context()).Err())
}

func TestProxyPartitionLastsUntilHealed(t *testing.T) {
	t.Parallel()
	proxy, rdb, _ := proxied(t)
	proxy.Partition()
	require.ErrorContains(t, rdb.Ping(t.Context()).Err(), "timeout")
	require.ErrorContains(t, rdb.Ping(t.Context()).Err(), "timeout")
	proxy.Heal()
	require.NoError(t, rdb.Ping(t.Context()).Err())
}

func TestProxyRefusesOnlyNewConnections(t *testing.T) {
	t.Parallel()
	proxy, rdb, _ := proxied(t)
	proxy.Refuse()
	require.NoError(t, rdb.Ping(t.Context()).Err())
	require.Error(t, proxy.Client(impatient).Ping(t.Context()).Err())
	proxy.Heal()
	require.NoError(t, proxy.Client(impatient).Ping(t.Context()).Err())
}

func TestProxyDelayDoesNotLimitThroughput(t *testing.T) {
	t.Parallel()
	const delay = 200 * time.Millisecond
	proxy, _, _ := proxied(t)
	proxy.SetDelay(delay)
	rdb := proxy.Client()
	require.NoError(t, rdb.Ping(t.Context()).Err())

	start := time.Now()
	require.NoError(t, rdb.Set(t.Context(), "k", strings.Repeat("x", 4<<20), 0).Err())
	require.GreaterOrEqual(t, time.Since(start), 2*delay)
	require.Less(t, time.Since(start), 25*delay, "4 MiB takes at least 64 reads")
}

func TestProxyRateLimitsThroughput(t *testing.T) {
	t.Parallel()
	proxy, _, _ := proxied(t)
	proxy.SetRate(100_000)
	start := time.Now()
	require.NoError(t, proxy.Client().Set(t.Context(), "k", strings.Repeat("x", 30_000), 0).Err())
	require.GreaterOrEqual(t, time.Since(start), 300*time.Millisecond)
}

func TestProxyDropsOneReplyButNotNoScript(t *testing.T) {
	t.Parallel()
	proxy, rdb, direct := proxied(t)
	incr := redis.NewScript(`return redis.call("INCR", KEYS[1])`)
	dropped := proxy.DropReply("COUNTER")
	require.NoError(t, rdb.Ping(t.Context()).Err())

	require.ErrorIs(t, incr.Run(t.Context(), rdb, []string{"counter"}).Err(), io.EOF)
	redistest.Receive(t, dropped)
	require.Equal(t, "1", direct.Get(t.Context(), "counter").Val())
	require.EqualValues(t, 2, incr.Run(t.Context(), rdb, []string{"counter"}).Val())
}

func TestProxySwallowsAReply(t *testing.T) {
	t.Parallel()
	proxy, rdb, direct := proxied(t)
	swallowed := proxy.SwallowReply("incr")
	require.ErrorContains(t, rdb.Incr(t.Context(), "n").Err(), "timeout")
	redistest.Receive(t, swallowed)
	require.Equal(t, "1", direct.Get(t.Context(), "n").Val())
}
