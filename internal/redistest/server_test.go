package redistest_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// impatient makes a client report the first failure, and soon.
func impatient(o *redis.Options) {
	o.MaxRetries = -1
	o.DialerRetries = 1
	o.ReadTimeout = time.Second
}

func TestEachServerExpiresKeys(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, rdb *redis.Client) {
		ctx := redistest.Context(t)
		require.NoError(t, rdb.Set(ctx, "k", "v", 20*time.Millisecond).Err())
		redistest.Eventually(t, "the key to expire", func() bool { return rdb.Exists(ctx, "k").Val() == 0 })
	})
}

func TestRestartKeepsDataOnlyWithPersistence(t *testing.T) {
	t.Parallel()
	for appendOnly, want := range map[string]string{"yes": "v", "no": ""} {
		ctx := redistest.Context(t)
		server := redistest.Start(t, "--appendonly", appendOnly)
		rdb := server.Client()
		require.NoError(t, rdb.Set(ctx, "k", "v", 0).Err())

		for _, end := range []func(){server.Stop, server.Kill} {
			end()
			require.Error(t, server.Client(impatient).Ping(ctx).Err())
			server.Restart()
			require.NoError(t, rdb.Ping(ctx).Err())
			require.Equal(t, want, rdb.Get(ctx, "k").Val())
		}
	}
}

func TestFrozenServerAnswersOnlyAfterThaw(t *testing.T) {
	t.Parallel()
	ctx := redistest.Context(t)
	server := redistest.Start(t)
	server.Freeze()
	require.ErrorContains(t, server.Client(impatient).Ping(ctx).Err(), "timeout")
	server.Thaw()
	require.NoError(t, server.Client().Ping(ctx).Err())
}

func TestAtLeastAgreesWithTheCommands(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	err := server.Client().SPublish(redistest.Context(t), "channel", "hello").Err()
	require.Equal(t, err == nil, server.AtLeast(7, 0))
	require.True(t, server.AtLeast(6, 2))
	require.False(t, server.AtLeast(99, 0))
}

func TestReplicaAcknowledgesOverTLSWithAPassword(t *testing.T) {
	t.Parallel()
	ctx := redistest.Context(t)
	master, trust := redistest.StartTLS(t, "--requirepass", "secret")
	replica := master.AddReplica()

	rdb := redis.NewClient(&redis.Options{Addr: master.Addr, TLSConfig: trust, Password: "secret", PoolSize: 1})
	defer rdb.Close()
	require.NoError(t, rdb.Set(ctx, "k", "v", 0).Err())
	require.EqualValues(t, 1, rdb.Wait(ctx, 1, 5*time.Second).Val())
	require.Equal(t, "v", replica.Client().Get(ctx, "k").Val())
}
