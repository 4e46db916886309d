package lock_test

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/lock"
)

// watched is a connection that calls a function on each reply to a script.
type watched struct {
	net.Conn
	asked   bool
	replied func()
}

func (w *watched) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("\r\neval")) {
		w.asked = true
	}
	return w.Conn.Write(p)
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if w.asked && !bytes.HasPrefix(p[:n], []byte("-NOSCRIPT")) {
		w.asked = false
		w.replied()
	}
	return n, err
}

// afterEachTrip makes a client call replied whenever a script has run.
func afterEachTrip(replied func()) func(*redis.Options) {
	return func(o *redis.Options) {
		o.Dialer = wrapping(func(conn net.Conn) net.Conn { return &watched{Conn: conn, replied: replied} })
	}
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

func wrapping(wrap func(net.Conn) net.Conn) dialer {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return wrap(conn), nil
	}
}

// countedRig has its scripts loaded, and counts its round trips from then on.
func countedRig(t *testing.T, server *redistest.Server, cfg lock.Config) (*rig, *atomic.Int64) {
	t.Helper()
	count := new(atomic.Int64)
	r := newRig(t, server.Client(afterEachTrip(func() { count.Add(1) })), cfg)
	require.NoError(t, r.acquire("warm-up").Release(r.ctx))
	count.Store(0)
	return r, count
}

// holdAsRedisson takes a lock with plain commands.
func holdAsRedisson(t *testing.T, rdb redis.UniversalClient, name string) {
	t.Helper()
	require.True(t, rdb.HSetNX(t.Context(), name, "8743c9c0-0795-4907-87fd-6c719a6b4586:1", 2).Val())
	require.True(t, rdb.PExpire(t.Context(), name, time.Hour).Val())
}

func TestUncontendedAcquireIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	r, count := countedRig(t, redistest.Start(t), lock.Config{Fencing: true})
	r.acquire("a")
	require.EqualValues(t, 1, count.Load())
}

func TestReleaseWakesOneWaiter(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r, count := countedRig(t, server, long)
	const waiters = 10
	first, leases := r.acquire("a"), make(chan outcome, waiters)
	r.acquire("b")
	r.queue(r.ctx, "b")
	for range waiters {
		result := r.queue(r.ctx, "a")
		go func() { leases <- <-result }()
	}
	redistest.Eventually(t, "each line to try before and after subscribing", func() bool { return count.Load() == 6 })
	require.Equal(t, 1, strings.Count(server.Client().ClientList(r.ctx).Val(), " sub=2 "), "one connection")

	require.NoError(t, first.Release(r.ctx))
	for range waiters {
		require.NoError(t, granted(t, leases).Release(r.ctx))
	}
	require.EqualValues(t, 6+1+2*waiters, count.Load(), "no attempt was in vain")
}

// handOver passes the lock "a" to a waiter, who releases it.
func (r *rig) handOver(rdb *redis.Client) {
	r.t.Helper()
	lease := r.acquire("a")
	waiter := r.queue(r.ctx, "a")
	r.awaitSubscribers(rdb, 1)
	require.NoError(r.t, lease.Release(r.ctx))
	require.NoError(r.t, granted(r.t, waiter).Release(r.ctx))
}

func (r *rig) awaitSubscribers(rdb *redis.Client, n int64) {
	r.t.Helper()
	const channel = "redisson_lock__channel:{a}"
	redistest.Eventually(r.t, "the subscribers", func() bool { return rdb.PubSubNumSub(r.ctx, channel).Val()[channel] == n })
}

func TestEmptyLineServesTheNextWaiter(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	r := newRig(t, rdb, long)
	r.SetLinger(time.Hour)
	for range 5 {
		r.handOver(rdb)
	}
	require.Contains(t, rdb.Info(r.ctx, "commandstats").Val(), "cmdstat_subscribe:calls=1,")
}

func TestEmptyLineUnsubscribes(t *testing.T) {
	eachRig(t, long, func(_ *testing.T, r *rig, rdb *redis.Client) {
		r.SetLinger(time.Millisecond)
		for range 5 {
			r.handOver(rdb)
			r.awaitSubscribers(rdb, 0)
		}
	})
}

func TestWaiterWhoGivesUpHandsOver(t *testing.T) {
	eachRig(t, long, func(t *testing.T, r *rig, _ *redis.Client) {
		for range 20 {
			lease := r.acquire("a")
			ctx, cancel := context.WithCancel(r.ctx)
			impatient, patient := r.queue(ctx, "a"), r.queue(r.ctx, "a")
			go cancel()
			require.NoError(t, lease.Release(r.ctx))
			select {
			case got := <-patient: // it may have got in line first
				require.NoError(t, got.Release(r.ctx))
				patient = nil
			case got := <-impatient:
				if impatient = nil; got.err == nil {
					require.NoError(t, got.Release(r.ctx))
				}
			}
			if patient != nil {
				require.NoError(t, granted(t, patient).Release(r.ctx))
			} else if got := redistest.Receive(t, impatient); got.err == nil {
				require.NoError(t, got.Release(r.ctx))
			}
		}
	})
}

func TestEmptyLineForgetsWhenTheLastLeaseWouldEnd(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := server.Client()
	r, count := countedRig(t, server, long)
	r.SetLinger(time.Hour)
	holdAsRedisson(t, admin, "a")
	ctx, cancel := context.WithCancel(r.ctx)
	impatient := r.queue(ctx, "a")
	redistest.Eventually(t, "the waiter to sleep", func() bool { return count.Load() == 2 })
	cancel()
	require.ErrorIs(t, redistest.Receive(t, impatient).err, context.Canceled)
	require.True(t, admin.PExpire(r.ctx, "a", 100*time.Millisecond).Val())
	r.acquire("a") // woken by nothing but the end of the shortened lease
}

func TestReleaseBeforeTheSubscription(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin, tries := server.Client(), new(atomic.Int64)
	holdAsRedisson(t, admin, "a")
	r := newRig(t, server.Client(afterEachTrip(func() {
		if tries.Add(1) == 1 {
			admin.Del(t.Context(), "a")
		}
	})), long)
	r.acquire("a")
	require.EqualValues(t, 2, tries.Load())
}

func TestReleaseDuringAReconnect(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	var tries atomic.Int64
	rdb := proxy.Client(afterEachTrip(func() { tries.Add(1) }))
	r, lease := newRig(t, rdb, long), newRig(t, server.Client(), long).acquire("a")
	waiter := r.queue(r.ctx, "a")
	redistest.Eventually(t, "the waiter to sleep", func() bool { return tries.Load() == 2 })
	proxy.Refuse()
	proxy.Cut()
	redistest.Eventually(t, "the fault to be noticed", func() bool { return r.Health() != nil })
	require.NoError(t, lease.Release(r.ctx))
	proxy.Heal()
	granted(t, waiter)
}

func TestTimerCoversForAMissingMessage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := server.Client()
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "~*", "+@all", "resetchannels").Err())
	for name, logIn := range map[string]func(*redis.Options){
		"key deleted":    func(*redis.Options) {},
		"channel denied": func(o *redis.Options) { o.Username, o.Password = "app", "pw" },
	} {
		var tries atomic.Int64
		r := newRig(t, server.Client(logIn, afterEachTrip(func() { tries.Add(1) })), long)
		r.SetFallback(200 * time.Millisecond)
		holdAsRedisson(t, admin, name)
		waiter := r.queue(r.ctx, name)
		redistest.Eventually(t, "the waiter to sleep", func() bool { return tries.Load() > 3 })
		require.NoError(t, admin.Del(r.ctx, name).Err())
		require.NoError(t, granted(t, waiter).Release(r.ctx))
	}
}

// meetsRedisson plays Redisson's side with plain commands, both ways.
func meetsRedisson(t *testing.T, rdb redis.UniversalClient, name, channel string, sharded bool) {
	t.Helper()
	r, publish, subscribe := newRig(t, rdb, long), rdb.Publish, rdb.Subscribe
	if sharded {
		publish, subscribe = rdb.SPublish, rdb.SSubscribe
	}
	holdAsRedisson(t, rdb, name)
	require.Equal(t, 2, r.inspect(name).Holds)
	waiter := r.queue(r.ctx, name)
	require.Never(t, func() bool { return len(waiter) > 0 }, 300*time.Millisecond, 20*time.Millisecond)
	require.NoError(t, rdb.Del(r.ctx, name).Err())
	require.NoError(t, publish(r.ctx, channel, 0).Err())
	lease := granted(t, waiter)

	java := subscribe(r.ctx, channel)
	defer java.Close()
	_, err := java.Receive(r.ctx)
	require.NoError(t, err)
	require.NoError(t, lease.Release(r.ctx))
	m, err := java.ReceiveMessage(r.ctx)
	require.NoError(t, err)
	require.Equal(t, "0", m.Payload)
}

func TestRedissonLayout(t *testing.T) {
	eachRig(t, long, func(t *testing.T, _ *rig, rdb *redis.Client) {
		meetsRedisson(t, rdb, "stock", "redisson_lock__channel:{stock}", false)
		meetsRedisson(t, rdb, "{shop}:stock", "redisson_lock__channel:{shop}:stock", false)
	})
}

func TestRedissonLayoutInACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	rdb := cluster.Client()
	for _, name := range []string{"a", "b", "c", "stray}brace"} {
		meetsRedisson(t, rdb, name, "redisson_lock__channel:{"+name+"}", false)
	}
	if cluster.Nodes[0].AtLeast(7, 0) {
		meetsRedisson(t, rdb, "d", "redisson_lock__channel:{d}", true)
	}

	r := newRig(t, rdb, lock.Config{Fencing: true})
	lease := r.acquire("fenced")
	require.EqualValues(t, 1, lease.Token())
	for _, master := range cluster.Masters() {
		if master != cluster.MasterFor("fenced") {
			cluster.MoveSlot("fenced", master)
			break
		}
	}
	require.NoError(t, lease.Release(r.ctx), "it follows the slot")
	_, err := r.Acquire(r.ctx, "stray}brace")
	require.ErrorContains(t, err, "another slot")
}
