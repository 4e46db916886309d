package topology

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func newWires(t *testing.T, rdb redis.UniversalClient) *Wires {
	t.Helper()
	topology, err := Of(rdb)
	require.NoError(t, err)
	w := NewWires(topology)
	t.Cleanup(w.Close)
	return w
}

func do(ctx context.Context, w *Wires, args ...any) (*redis.Cmd, error) {
	return Replication{Replicas: -1}.Write(ctx, w, "key", args...)
}

func clientID(t *testing.T, w *Wires) any {
	t.Helper()
	cmd, err := do(redistest.Context(t), w, "client", "id")
	require.NoError(t, err)
	return cmd.Val()
}

// block starts a call that lasts until something is pushed to a list, and
// returns once the call has its wire.
func block(ctx context.Context, t *testing.T, w *Wires, list string) <-chan error {
	t.Helper()
	lent, done := make(chan struct{}), make(chan error, 1)
	go func() {
		done <- w.reach(ctx, list, func(_, wire *redis.Client) error {
			close(lent)
			return wire.BLPop(context.Background(), 0, list).Err()
		})
	}()
	redistest.Receive(t, lent)
	return done
}

func TestEndedContextCutsOnlyItsOwnWire(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	w := newWires(t, rdb)
	ctx, cancel := context.WithCancel(t.Context())
	cut, spared := block(ctx, t, w, "a"), block(t.Context(), t, w, "b")
	idle := clientID(t, w)
	cancel()
	require.Error(t, redistest.Receive(t, cut))
	require.Equal(t, idle, clientID(t, w))
	require.NoError(t, rdb.LPush(t.Context(), "b", "x").Err())
	require.NoError(t, redistest.Receive(t, spared))
}

func TestWireOutlivesARefusalAndItsCallsContext(t *testing.T) {
	t.Parallel()
	w := newWires(t, redistest.Start(t).Client())
	id := clientID(t, w)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := do(ctx, w, "nonsense")
	require.ErrorContains(t, err, "unknown command")
	cancel()
	require.Equal(t, id, clientID(t, w))
}

func TestWiresAreBoundedByThePoolSize(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client(func(o *redis.Options) { o.PoolSize, o.PoolTimeout = 2, 50*time.Millisecond })
	w := newWires(t, rdb)
	first := block(t.Context(), t, w, "a")
	block(t.Context(), t, w, "b")
	_, err := do(t.Context(), w, "ping")
	require.ErrorIs(t, err, redis.ErrPoolTimeout)

	require.NoError(t, rdb.LPush(t.Context(), "a", "x").Err())
	require.NoError(t, redistest.Receive(t, first))
	clientID(t, w)
}

func TestCallWaitingForAWireEndsWithItsContext(t *testing.T) {
	t.Parallel()
	w := newWires(t, redistest.Start(t).Client(func(o *redis.Options) { o.PoolSize, o.PoolTimeout = 1, time.Hour }))
	block(t.Context(), t, w, "a")
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := do(ctx, w, "ping")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.True(t, Unsent(err))
}

func TestHandshakeGoesOnForTheNextCall(t *testing.T) {
	t.Parallel()
	var (
		ctx, cancel = context.WithCancel(t.Context())
		left        = make(chan struct{})
		greetings   = make(chan struct{}, 2)
	)
	w := newWires(t, redistest.Start(t).Client(func(o *redis.Options) {
		o.PoolSize = 1
		o.OnConnect = func(context.Context, *redis.Conn) error {
			greetings <- struct{}{}
			cancel()
			<-left
			return nil
		}
	}))
	_, err := do(ctx, w, "ping")
	close(left)
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, Unsent(err))
	clientID(t, w)
	require.Len(t, greetings, 1)
}

func TestSilentNetworkCostsOneTimeout(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	w := newWires(t, proxy.Client(func(o *redis.Options) { o.ReadTimeout = 2 * time.Second }))
	calls := []<-chan error{block(t.Context(), t, w, "a"), block(t.Context(), t, w, "a")}
	require.NoError(t, server.Client().LPush(t.Context(), "a", "x", "y").Err())
	for _, done := range calls {
		require.NoError(t, redistest.Receive(t, done))
	}
	proxy.Silence()
	_, err := do(t.Context(), w, "ping")
	require.ErrorContains(t, err, "timeout")
	require.False(t, Unsent(err))
	clientID(t, w)
}

func TestUnusedWiresClose(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	w := newWires(t, proxy.Client())
	w.idleLimit = 10 * time.Millisecond
	busy := block(t.Context(), t, w, "a")
	require.Never(t, func() bool { return len(busy) > 0 }, 10*w.idleLimit, w.idleLimit)
	require.NoError(t, server.Client().LPush(t.Context(), "a", "x").Err())
	require.NoError(t, redistest.Receive(t, busy))
	redistest.Eventually(t, "the wire to close", func() bool { return proxy.Connections() == 0 })
	clientID(t, w)
}

func TestWiresLogInAsTheCallerDoes(t *testing.T) {
	t.Parallel()
	server, config := redistest.StartTLS(t)
	admin := server.Client(func(o *redis.Options) { o.TLSConfig = config })
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "~*", "+set", "+select").Err())
	as := func(password string, config *tls.Config) error {
		w := newWires(t, server.Client(func(o *redis.Options) { o.Username, o.Password, o.DB, o.TLSConfig = "app", password, 3, config }))
		_, err := do(t.Context(), w, "set", "key", "value")
		return err
	}
	require.NoError(t, as("pw", config), "PING need not be allowed")
	require.Contains(t, admin.Info(t.Context(), "keyspace").Val(), "db3:keys=1")
	for cause, err := range map[string]error{"WRONGPASS": as("wrong", config), "certificate": as("pw", &tls.Config{MinVersion: tls.VersionTLS12})} {
		require.ErrorContains(t, err, cause)
		require.True(t, Unsent(err))
		require.False(t, Transient(err))
	}
}

func TestWiresLeaveAReplacedMasterThatStillAnswers(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	w, old := newWires(t, deployment.Client()), deployment.Master()
	blocked := block(t.Context(), t, w, "a")
	clientID(t, w)
	next := deployment.Failover()
	require.NotEqual(t, old.Addr, next.Addr)
	err := redistest.Receive(t, blocked)
	require.ErrorIs(t, err, net.ErrClosed, "it is cut before the old master hangs up")
	require.True(t, Transient(err))
	_, err = do(t.Context(), w, "set", "key", "value")
	require.NoError(t, err)
	require.Equal(t, "value", next.Client().Get(t.Context(), "key").Val())
}

func TestCallEndsWhileTheFirstSlotMapLoads(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	var stuck sync.WaitGroup
	stuck.Add(1)
	defer stuck.Done()
	rdb := redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
		cancel()
		stuck.Wait()
		return nil, net.ErrClosed
	}})
	t.Cleanup(func() { _ = rdb.Close() })
	_, err := do(ctx, newWires(t, rdb), "ping")
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, Unsent(err))
}
