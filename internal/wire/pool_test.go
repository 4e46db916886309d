package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/internal/topology"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func newPool(t *testing.T, rdb redis.UniversalClient) *Pool {
	t.Helper()
	servers, err := topology.Of(rdb)
	require.NoError(t, err)
	w := NewPool(servers, func() []string { return nil })
	t.Cleanup(w.Close)
	return w
}

func do(ctx context.Context, w *Pool, args ...any) (*redis.Cmd, error) {
	return topology.Replication{Replicas: -1}.Write(ctx, w, "key", args...)
}

func requireEcho(t *testing.T, w *Pool, text string) {
	t.Helper()
	cmd, err := do(t.Context(), w, "echo", text)
	require.NoError(t, err)
	require.Equal(t, text, cmd.Val())
}

// block starts a call that lasts until something is pushed to a list, and
// returns once the call has its wire.
func block(ctx context.Context, t *testing.T, w *Pool, list string) <-chan error {
	t.Helper()
	lent, done := make(chan struct{}), make(chan error, 1)
	go func() {
		done <- w.Reach(ctx, list, func(_, wire *redis.Client) error {
			close(lent)
			return wire.BLPop(context.Background(), 0, list).Err()
		})
	}()
	redistest.Receive(t, lent)
	return done
}

func awaitBlocked(t *testing.T, rdb *redis.Client, calls int) {
	t.Helper()
	redistest.Eventually(t, "the calls to block", func() bool {
		return rdb.InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == strconv.Itoa(calls)
	})
}

func interruptionOf(t *testing.T, err error) *InterruptedError {
	t.Helper()
	var interruption *InterruptedError
	require.ErrorAs(t, err, &interruption)
	return interruption
}

// dials counts the connections that a client makes.
func dials(count *atomic.Int64) func(*redis.Options) {
	return func(o *redis.Options) {
		dial := redis.NewDialer(o)
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			count.Add(1)
			return dial(ctx, network, addr)
		}
	}
}

func TestEndedContextInterruptsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	w := newPool(t, rdb)
	ctx, cancel := context.WithCancel(t.Context())
	interrupted, spared := block(ctx, t, w, "a"), block(t.Context(), t, w, "b")
	awaitBlocked(t, rdb, 2)
	cancel()
	err := redistest.Receive(t, interrupted)
	require.ErrorIs(t, err, context.Canceled)
	require.False(t, topology.Unsent(err))

	require.NoError(t, errors.Join(rdb.LPush(t.Context(), "a", "x").Err(), rdb.LPush(t.Context(), "b", "x").Err()))
	require.NoError(t, redistest.Receive(t, spared))
	require.True(t, interruptionOf(t, err).Answered())
}

func TestInterruptionIsAnsweredOnlyByItsLastReply(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	ctx, cancel := context.WithCancel(t.Context())
	w, done := newPool(t, rdb), make(chan error, 1)
	go func() {
		done <- w.Reach(ctx, "", func(_, wire *redis.Client) error {
			pipe := wire.Pipeline()
			pipe.BLPop(ctx, 0, "a")
			pipe.BLPop(ctx, 0, "b")
			_, err := pipe.Exec(ctx)
			return err
		})
	}()
	awaitBlocked(t, rdb, 1)
	cancel()
	interruption, answered := interruptionOf(t, redistest.Receive(t, done)), make(chan bool, 1)
	go func() { answered <- interruption.Answered() }()
	require.NoError(t, rdb.LPush(t.Context(), "a", "x").Err())
	require.Never(t, func() bool { return len(answered) > 0 }, 200*time.Millisecond, 10*time.Millisecond)
	require.NoError(t, rdb.LPush(t.Context(), "b", "x").Err())
	require.True(t, redistest.Receive(t, answered))
}

// tearing is a connection that is interrupted five bytes before the end of a SET.
type tearing struct {
	net.Conn
	interrupt func()
}

func (c tearing) Write(p []byte) (int, error) {
	if !bytes.Contains(p, []byte("\r\nset\r\n")) {
		return c.Conn.Write(p)
	}
	n, _ := c.Conn.Write(p[:len(p)-5])
	c.interrupt()
	return n, os.ErrDeadlineExceeded
}

func TestNothingCompletesAHalfSentCommand(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	rdb := redistest.Start(t).Client(func(o *redis.Options) {
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return tearing{conn, cancel}, err
		}
	})
	_, err := do(ctx, newPool(t, rdb), "set", "key", "value")
	require.False(t, interruptionOf(t, err).Answered())
	require.Zero(t, rdb.DBSize(t.Context()).Val())
}

func TestInterruptionOnASilentLinkIsNotAnswered(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	w := newPool(t, proxy.Client(func(o *redis.Options) { o.ReadTimeout = 2 * time.Second }))
	ctx, cancel := context.WithCancel(t.Context())
	swallowed := proxy.SwallowReply("echo")
	go func() { <-swallowed; cancel() }()
	_, err := do(ctx, w, "echo", "x")
	require.False(t, interruptionOf(t, err).Answered())
	requireEcho(t, w, "y")
}

// Calls are interrupted while they write, while they wait, and inside a reply.
func TestNoCallGetsAnothersReply(t *testing.T) {
	t.Parallel()
	secure, _ := redistest.StartTLS(t)
	for _, server := range []*redistest.Server{redistest.Start(t), secure} {
		w, random := newPool(t, server.Client()), rand.New(rand.NewPCG(1, 2))
		for i := range 300 {
			text := strings.Repeat(strconv.Itoa(i)+"\r\n", 1<<random.IntN(15))
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(time.Millisecond))))
			if cmd, err := do(ctx, w, "echo", text); err == nil {
				require.Equal(t, text, cmd.Val())
			} else {
				require.ErrorIs(t, err, context.DeadlineExceeded)
			}
			cancel()
			requireEcho(t, w, "after "+strconv.Itoa(i))
		}
	}
}

func TestInterruptionsAndRefusalsCostNoConnection(t *testing.T) {
	t.Parallel()
	secure, _ := redistest.StartTLS(t)
	for _, server := range []*redistest.Server{redistest.Start(t), secure} {
		var dialed atomic.Int64
		admin := server.Client()
		require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "~*", "+blpop").Err())
		w := newPool(t, server.Client(dials(&dialed), func(o *redis.Options) { o.PoolSize, o.Username, o.Password = 1, "app", "pw" }))
		for range 2 * leastWires {
			ctx, cancel := context.WithCancel(t.Context())
			done := block(ctx, t, w, "a")
			awaitBlocked(t, admin, 1)
			cancel()
			interruption := interruptionOf(t, redistest.Receive(t, done))
			require.NoError(t, admin.LPush(t.Context(), "a", "x").Err())
			require.True(t, interruption.Answered())
			_, err := do(t.Context(), w, "nonsense")
			require.ErrorContains(t, err, "unknown command")
		}
		require.LessOrEqual(t, dialed.Load(), int64(leastWires))
	}
}

func TestCallsWaitForAWireWhenAllAreLent(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client(func(o *redis.Options) { o.PoolSize, o.PoolTimeout = 1, time.Second })
	w := newPool(t, rdb)
	for range leastWires {
		block(t.Context(), t, w, "a")
	}
	_, err := do(t.Context(), w, "ping")
	require.ErrorIs(t, err, redis.ErrPoolTimeout)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = do(ctx, w, "ping")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.True(t, topology.Unsent(err))

	require.NoError(t, rdb.LPush(t.Context(), "a", "x").Err())
	requireEcho(t, w, "x")
}

func TestSlowDialOutlastsItsCallerAndServesTheNext(t *testing.T) {
	t.Parallel()
	var (
		ctx, cancel = context.WithCancel(t.Context())
		left        = make(chan struct{})
		allowed     atomic.Int64 // a time.Duration
	)
	w := newPool(t, redistest.Start(t).Client(func(o *redis.Options) {
		o.DialTimeout = time.Hour
		o.Dialer = func(dialing context.Context, network, addr string) (net.Conn, error) {
			select {
			case <-left:
				return nil, errors.New("a later dial")
			default:
			}
			deadline, _ := dialing.Deadline()
			allowed.Store(int64(time.Until(deadline)))
			cancel()
			<-left
			return new(net.Dialer).DialContext(dialing, network, addr)
		}
	}))
	_, err := do(ctx, w, "ping")
	close(left)
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, topology.Unsent(err))
	require.Greater(t, time.Duration(allowed.Load()), time.Minute, "the client's DialTimeout holds")
	redistest.Eventually(t, "the wire", func() bool {
		_, err := do(t.Context(), w, "ping")
		return err == nil
	})
}

func TestWireThatTheServerClosedIsReplacedUnnoticed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	w := newPool(t, server.Client())
	requireEcho(t, w, "before")
	server.Restart()
	requireEcho(t, w, "after")
}

func TestSilentNetworkCostsOneTimeout(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	w := newPool(t, proxy.Client(func(o *redis.Options) { o.ReadTimeout = 2 * time.Second }))
	calls := []<-chan error{block(t.Context(), t, w, "a"), block(t.Context(), t, w, "a")}
	require.NoError(t, server.Client().LPush(t.Context(), "a", "x", "y").Err())
	for _, done := range calls {
		require.NoError(t, redistest.Receive(t, done))
	}
	proxy.Silence()
	_, err := do(t.Context(), w, "ping")
	require.ErrorContains(t, err, "timeout")
	require.False(t, topology.Unsent(err))
	requireEcho(t, w, "x")
}

func TestUnusedWiresClose(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	w := newPool(t, proxy.Client())
	w.idleLimit = 10 * time.Millisecond
	busy := block(t.Context(), t, w, "a")
	require.Never(t, func() bool { return len(busy) > 0 }, 10*w.idleLimit, w.idleLimit)
	require.NoError(t, server.Client().LPush(t.Context(), "a", "x").Err())
	require.NoError(t, redistest.Receive(t, busy))
	redistest.Eventually(t, "the wire to close", func() bool { return proxy.Connections() == 0 })
	requireEcho(t, w, "x")
}

func TestUnusedWiresToAKeptKeyStay(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	w, sweeps := newPool(t, proxy.Client()), new(atomic.Int64)
	w.idleLimit, w.kept = time.Millisecond, func() []string { sweeps.Add(1); return []string{"key"} }
	requireEcho(t, w, "x")
	enough := sweeps.Load() + 5
	redistest.Eventually(t, "some sweeps", func() bool { return sweeps.Load() > enough })
	require.Equal(t, 1, proxy.Connections())
}

func TestClientWithoutTimeoutsWorks(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client(func(o *redis.Options) { o.DialTimeout, o.ReadTimeout, o.WriteTimeout = -1, -1, -1 })
	requireEcho(t, newPool(t, rdb), "x")
}

func TestWiresLogInAsTheCallerDoes(t *testing.T) {
	t.Parallel()
	server, config := redistest.StartTLS(t)
	admin := server.Client(func(o *redis.Options) { o.TLSConfig = config })
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "~*", "+set", "+select").Err())
	as := func(password string, config *tls.Config) error {
		w := newPool(t, server.Client(func(o *redis.Options) { o.Username, o.Password, o.DB, o.TLSConfig = "app", password, 3, config }))
		_, err := do(t.Context(), w, "set", "key", "value")
		return err
	}
	require.NoError(t, as("pw", config), "PING need not be allowed")
	require.Contains(t, admin.Info(t.Context(), "keyspace").Val(), "db3:keys=1")
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "-select").Err())
	for cause, err := range map[string]error{
		"'select'":    as("pw", config),
		"WRONGPASS":   as("wrong", config),
		"certificate": as("pw", &tls.Config{MinVersion: tls.VersionTLS12}),
	} {
		require.ErrorContains(t, err, cause)
		require.True(t, topology.Unsent(err))
		require.False(t, topology.Transient(err))
	}
}

func TestWiresLeaveAReplacedMasterThatStillAnswers(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	w, old := newPool(t, deployment.Client()), deployment.Master()
	blocked := block(t.Context(), t, w, "a")
	requireEcho(t, w, "x")
	next := deployment.Failover()
	require.NotEqual(t, old.Addr, next.Addr)
	err := redistest.Receive(t, blocked)
	require.ErrorIs(t, err, topology.ErrMasterChanged)
	require.True(t, topology.Transient(err))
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
	_, err := do(ctx, newPool(t, rdb), "ping")
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, topology.Unsent(err))
}
