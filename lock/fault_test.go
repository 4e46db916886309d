package lock_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/lock"
)

// proxiedRig locks through a proxy, and returns a direct client too.
func proxiedRig(t *testing.T, cfg lock.Config) (*rig, *redistest.Proxy, *redis.Client) {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	return newRig(t, proxy.Client(), cfg), proxy, server.Client()
}

func (r *rig) awaitFree(rdb *redis.Client, name string) {
	r.t.Helper()
	redistest.Eventually(r.t, "the lock to be freed", func() bool { return rdb.Exists(r.ctx, name).Val() == 0 })
}

func TestLostRepliesAreHarmless(t *testing.T) {
	r, proxy, rdb := proxiedRig(t, long)
	losing := func(call func()) {
		dropped := proxy.DropReply("eval")
		call()
		redistest.Receive(t, dropped)
	}
	var outer, inner *lock.Lease
	losing(func() { outer = r.acquire("a") })
	require.Equal(t, []string{"1"}, rdb.HVals(r.ctx, "a").Val())
	losing(func() { inner, _ = r.Acquire(outer.Context(), "a") })
	require.Equal(t, []string{"2"}, rdb.HVals(r.ctx, "a").Val())
	losing(func() { require.NoError(t, inner.Release(r.ctx)) })
	require.Equal(t, []string{"1"}, rdb.HVals(r.ctx, "a").Val())
	losing(func() { require.NoError(t, outer.Release(r.ctx)) })
	require.Zero(t, rdb.Exists(r.ctx, "a").Val())
	losing(func() {
		_, err := r.ForceRelease(r.ctx, "a")
		require.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
	})
}

func TestCancelledAcquireIsGivenBack(t *testing.T) {
	r, proxy, rdb := proxiedRig(t, long)
	ctx, cancel := context.WithCancel(r.ctx)
	swallowed := proxy.SwallowReply("eval")
	result := r.start(ctx, "a")
	redistest.Receive(t, swallowed)
	require.EqualValues(t, 1, rdb.Exists(r.ctx, "a").Val(), "Redis did grant it")
	cancel()
	require.ErrorIs(t, redistest.Receive(t, result).err, context.Canceled)
	proxy.Heal()
	r.awaitFree(rdb, "a")
}

// No tombstone is needed, or could be left under this ACL, as the release waits for the reply.
func TestAcquireCancelledOnASlowLinkIsGivenBackAfterItsReply(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := server.Client()
	require.NoError(t, admin.Do(t.Context(), "acl", "setuser", "app", "on", ">pw", "~a", "allchannels", "+@all").Err())
	ctx, cancel := context.WithCancel(t.Context())
	var armed atomic.Bool
	r := newRig(t, server.Client(func(o *redis.Options) {
		o.Username, o.Password = "app", "pw"
		o.Dialer = wrapping(func(conn net.Conn) net.Conn { return &laggard{Conn: conn, armed: &armed, written: cancel} })
	}), long)
	require.NoError(t, r.acquire("a").Release(r.ctx))
	armed.Store(true)
	_, err := r.Acquire(ctx, "a")
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, r.Close(r.ctx))
	require.Contains(t, admin.Info(r.ctx, "commandstats").Val(), "cmdstat_hset:calls=2,", "Redis did grant it")
	require.Zero(t, admin.DBSize(r.ctx).Val())
}

// laggard is a connection whose next script, once armed, is 200 ms late, as is
// whatever follows it.
type laggard struct {
	net.Conn
	armed   *atomic.Bool
	written func()
	order   sync.Mutex
}

func (l *laggard) Write(p []byte) (int, error) {
	l.order.Lock()
	if !bytes.Contains(p, []byte("evalsha")) || !l.armed.CompareAndSwap(true, false) {
		defer l.order.Unlock()
		return l.Conn.Write(p)
	}
	late := bytes.Clone(p)
	time.AfterFunc(200*time.Millisecond, func() {
		defer l.order.Unlock()
		_ = l.SetWriteDeadline(time.Time{})
		_, _ = l.Conn.Write(late) // the test fails without it
	})
	l.written()
	return len(p), nil
}

func TestReleasesOnAReplacedMasterReachTheNewOne(t *testing.T) {
	t.Parallel()
	old := redistest.Start(t)
	next := old.AddReplica()
	var master atomic.Pointer[redistest.Server]
	master.Store(old)
	r := newRig(t, old.Client(func(o *redis.Options) {
		o.Dialer = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, master.Load().Addr)
		}
	}), long)
	var leases []*lock.Lease
	for i := range 50 {
		leases = append(leases, r.acquire("lock:"+strconv.Itoa(i)))
	}
	admin, promoted := old.Client(), next.Client()
	require.NoError(t, admin.ConfigResetStat(r.ctx).Err())
	require.NoError(t, promoted.Do(r.ctx, "replicaof", "no", "one").Err())
	for _, lease := range leases {
		require.NoError(t, lease.Release(r.ctx))
	}
	require.Regexp(t, `^calls=1?\d,`, admin.InfoMap(r.ctx, "commandstats").Item("Commandstats", "cmdstat_wait"), "they do not each wait for the missing replica")
	held := func() int { return len(promoted.Keys(r.ctx, "lock:*").Val()) }
	require.Equal(t, len(leases), held())
	master.Store(next)
	old.Kill()
	redistest.Eventually(t, "the locks to be freed", func() bool { return held() == 0 })
}

func TestReleaseCutOffOnASilentLinkGoesOn(t *testing.T) {
	r, proxy, rdb := proxiedRig(t, long)
	lease := r.acquire("a")
	proxy.Silence()
	ctx, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, lease.Release(ctx), context.DeadlineExceeded)
	r.awaitFree(rdb, "a")
}

// Wherever in its round trip a call is cancelled, the lock ends up free.
func TestCancellationAtAnyMomentLeavesNoLock(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client()
	r, random := newRig(t, rdb, long), rand.New(rand.NewPCG(1, 2))
	soon := func() context.Context {
		ctx, cancel := context.WithTimeout(r.ctx, time.Duration(random.Int64N(int64(500*time.Microsecond))))
		t.Cleanup(cancel)
		return ctx
	}
	for i := range 600 {
		var (
			name  = strconv.Itoa(i)
			lease *lock.Lease
			err   error
		)
		if i%2 == 0 {
			lease = r.acquire(name)
		} else {
			lease, err = r.Acquire(soon(), name)
		}
		if err == nil {
			err = lease.Release(soon())
		}
		if err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
	}
	require.NoError(t, r.Close(r.ctx))
	require.Empty(t, rdb.Keys(r.ctx, "[0-9]*").Val())
}

func TestReleaseAfterARestartSaysThatTheLockWasLost(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newRig(t, server.Client(), long)
	lease := r.acquire("a")
	server.Restart()
	require.ErrorIs(t, lease.Release(r.ctx), lock.ErrLeaseLost)
}

func TestLocksNeedNothingFromTheCallersPool(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client(func(o *redis.Options) { o.PoolSize, o.PipelinePoolSize = 1, -1 })
	r, only := newRig(t, rdb, long), rdb.Conn()
	defer only.Close()
	require.NoError(t, only.Ping(r.ctx).Err())
	require.NoError(t, r.acquire("a").Release(r.ctx))
}

func TestCancelledReleaseGoesOn(t *testing.T) {
	r, proxy, rdb := proxiedRig(t, long)
	lease := r.acquire("a")
	proxy.Refuse()
	proxy.Cut()
	ctx, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, lease.Release(ctx), context.DeadlineExceeded)
	_, err := r.TryAcquire(r.ctx, "b")
	require.ErrorContains(t, err, "refused")
	proxy.Heal()
	r.awaitFree(rdb, "a")
}

func TestRenewalRidesOutFaultsAndGivesUpInTime(t *testing.T) {
	const lease = 6 * time.Second
	r, proxy, rdb := proxiedRig(t, lock.Config{Lease: lease, Fencing: true})
	first := r.acquire("a")
	redistest.Receive(t, proxy.SwallowReply("eval"))
	redistest.Receive(t, proxy.DropReply("eval"))
	require.Never(t, func() bool { return first.Context().Err() != nil }, lease, 50*time.Millisecond)

	proxy.Partition()
	require.ErrorIs(t, causeOf(t, first), lock.ErrLeaseLost)
	require.Positive(t, rdb.PTTL(r.ctx, "a").Val(), "the holder is told before the lock lapses")
	r.awaitFree(rdb, "a")
	proxy.Heal()

	second := r.acquire("a")
	require.Greater(t, second.Token(), first.Token())
	require.ErrorIs(t, first.Release(r.ctx), lock.ErrLeaseLost)
	redistest.Receive(t, proxy.DropReply("eval"))
	require.NoError(t, second.Release(r.ctx))
}

func TestAcquireWaitsForReplicas(t *testing.T) {
	t.Parallel()
	master := redistest.Start(t)
	replica, rdb := master.AddReplica(), master.Client()
	r := newRig(t, rdb, long)
	r.acquire("a")
	require.EqualValues(t, 1, replica.Client().Exists(r.ctx, "a").Val())

	replica.Freeze()
	defer replica.Thaw()
	_, err := r.TryAcquire(r.ctx, "b")
	require.ErrorContains(t, err, "replicas confirmed")
	r.awaitFree(rdb, "b")
	newRig(t, rdb, lock.Config{Replicas: -1}).acquire("c")
}

func TestLockSurvivesAFailover(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	holder, other := newRig(t, deployment.Client(), long), newRig(t, deployment.Client(), lock.Config{Lease: time.Hour, Replicas: -1})
	lease, old := holder.acquire("a"), deployment.Master()
	waiter := other.queue(other.ctx, "a")
	old.Kill()
	deployment.AwaitNewMaster(old)
	require.Empty(t, waiter)
	require.NoError(t, lease.Release(holder.ctx))
	granted(t, waiter)
}

const (
	contenderEnv = "LOCK_TEST_CONTENDER"
	judgeEnv     = "LOCK_TEST_JUDGE"
	turnsEach    = 100
)

// contend is the main function of a child process. It locks through a faulty
// link, and records on a sound one when it enters and leaves.
func contend(addr, judgeAddr string) (exitCode int) {
	rdb, judge := redis.NewClient(&redis.Options{Addr: addr}), redis.NewClient(&redis.Options{Addr: judgeAddr})
	locker, err := lock.New(rdb, lock.Config{Fencing: true, Logger: zap.NewNop()})
	results := make(chan error)
	for range 2 {
		go func() {
			err := err
			for turn := 0; turn < turnsEach/2 && err == nil; turn++ {
				err = locker.Do(context.Background(), "shared", func(ctx context.Context) error {
					entered := judge.RPush(ctx, "log", lock.Token(ctx)).Err()
					time.Sleep(2 * time.Millisecond)
					return errors.Join(entered, judge.RPush(ctx, "log", lock.Token(ctx)).Err())
				})
				if errors.Is(err, context.DeadlineExceeded) { // the release goes on
					err = nil
				}
			}
			results <- err
		}()
	}
	if err := errors.Join(<-results, <-results, locker.Close(context.Background())); err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func TestProcessesNeverOverlap(t *testing.T) {
	t.Parallel()
	const processes = 3
	ctx, server := redistest.Context(t), redistest.Start(t)
	proxy, done := redistest.NewProxy(t, server.Addr), make(chan error, processes)
	for range processes {
		child := exec.CommandContext(ctx, os.Args[0])
		child.Env = append(os.Environ(), contenderEnv+"="+proxy.Addr, judgeEnv+"="+server.Addr)
		go func() {
			output, err := child.CombinedOutput()
			if err != nil {
				err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
			}
			done <- err
		}()
	}
	faults, dropped := []func(){proxy.Cut, proxy.Silence}, proxy.DropReply("eval")
	// The faults run out, or a slow machine would never get through between two.
	for running, faultsLeft := processes, 100; running > 0; {
		select {
		case err := <-done:
			require.NoError(t, err)
			running--
		case <-time.After(80 * time.Millisecond):
			if proxy.Heal(); faultsLeft == 0 {
				continue
			}
			faultsLeft--
			select {
			case <-dropped: // one at a time, or they would pile up and starve everybody
				dropped = proxy.DropReply("eval")
			default:
			}
			faults[rand.N(len(faults))]()
		}
	}

	var tokens []int64
	require.NoError(t, server.Client().LRange(ctx, "log", 0, -1).ScanSlice(&tokens))
	require.Len(t, tokens, 2*processes*turnsEach)
	for i := 0; i < len(tokens); i += 2 {
		require.Equal(t, tokens[i], tokens[i+1], "another entered meanwhile")
		require.True(t, i == 0 || tokens[i] > tokens[i-1], "tokens rise")
	}
}

// detour is a connection whose next script, once armed, goes to held instead of Redis.
type detour struct {
	net.Conn
	armed *atomic.Bool
	held  chan<- []byte
}

func (d detour) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("evalsha")) && d.armed.CompareAndSwap(true, false) {
		d.held <- bytes.Clone(p)
		return len(p), d.Close()
	}
	return d.Conn.Write(p)
}

// refusesALateAcquire holds back a request for the lock "a" until its repeat has
// been granted and released, and then sends it to addr.
func refusesALateAcquire(t *testing.T, addr string, client func(dialer) redis.UniversalClient) {
	t.Helper()
	armed, held := new(atomic.Bool), make(chan []byte, 1)
	r := newRig(t, client(wrapping(func(conn net.Conn) net.Conn { return detour{conn, armed, held} })), long)
	armed.Store(true)
	require.NoError(t, r.acquire("a").Release(r.ctx))

	conn, err := new(net.Dialer).DialContext(r.ctx, "tcp", addr)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(redistest.Receive(t, held))
	require.NoError(t, err)
	reply, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, ":-1\r\n", reply)
	require.False(t, r.inspect("a").Held())
}

func TestLateAcquireIsRefused(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	refusesALateAcquire(t, server.Addr, func(dial dialer) redis.UniversalClient {
		return server.Client(func(o *redis.Options) { o.Dialer = dial })
	})
}

func TestLateAcquireIsRefusedInACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	refusesALateAcquire(t, cluster.MasterFor("a").Addr, func(dial dialer) redis.UniversalClient {
		return cluster.Client(func(o *redis.ClusterOptions) { o.Dialer = dial })
	})
}

func TestCloseEndsAnAcquireOnASilentLink(t *testing.T) {
	t.Parallel()
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	r := newRig(t, proxy.Client(func(o *redis.Options) { o.ReadTimeout = time.Hour }), long)
	swallowed := proxy.SwallowReply("eval")
	result := r.start(context.Background(), "a")
	redistest.Receive(t, swallowed)
	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	require.Error(t, r.Close(ended), "the lock is still to be given back")
	require.ErrorIs(t, redistest.Receive(t, result).err, redisbus.ErrClosed)
}

func TestNoConnectionOutlastsClose(t *testing.T) {
	r, proxy, _ := proxiedRig(t, long)
	lease := r.acquire("a")
	r.queue(r.ctx, "a")
	require.NoError(t, r.Close(r.ctx))
	noneOpen := func() bool { return proxy.Connections() == 0 }
	redistest.Eventually(t, "the connections to close", noneOpen)
	require.NoError(t, lease.Release(r.ctx))
	redistest.Eventually(t, "a late release's connection to close", noneOpen)
}
