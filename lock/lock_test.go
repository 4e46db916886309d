package lock_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/lock"
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(contenderEnv); addr != "" {
		os.Exit(contend(addr, os.Getenv(judgeEnv)))
	}
	redistest.Main(m)
}

// rig is a Locker whose waiters have no timer to fall back on.
type rig struct {
	*lock.Locker
	t   *testing.T
	ctx context.Context
}

func newRig(t *testing.T, rdb redis.UniversalClient, cfg lock.Config) *rig {
	t.Helper()
	cfg.Logger, _ = redistest.Logs(t)
	locker, err := lock.New(rdb, cfg)
	require.NoError(t, err)
	locker.SetFallback(time.Hour)
	t.Cleanup(func() { require.NoError(t, locker.Close(context.Background())) })
	return &rig{locker, t, redistest.Context(t)}
}

// long is a lease that no test outlasts, so that no waiter is woken by its end.
var long = lock.Config{Lease: time.Hour}

func eachRig(t *testing.T, cfg lock.Config, test func(t *testing.T, r *rig, rdb *redis.Client)) {
	t.Helper()
	t.Parallel()
	redistest.Each(t, func(t *testing.T, rdb *redis.Client) { test(t, newRig(t, rdb, cfg), rdb) })
}

func (r *rig) acquire(name string) *lock.Lease {
	r.t.Helper()
	lease, err := r.Acquire(r.ctx, name)
	require.NoError(r.t, err)
	return lease
}

func (r *rig) inspect(name string) lock.State {
	r.t.Helper()
	state, err := r.Inspect(r.ctx, name)
	require.NoError(r.t, err)
	return state
}

type outcome struct {
	*lock.Lease
	err error
}

func (r *rig) start(ctx context.Context, name string) <-chan outcome {
	result := make(chan outcome, 1)
	go func() {
		lease, err := r.Acquire(ctx, name)
		result <- outcome{lease, err}
	}()
	return result
}

// queue starts an Acquire, and returns once it is waiting.
func (r *rig) queue(ctx context.Context, name string) <-chan outcome {
	r.t.Helper()
	before := r.Stats().Waiting
	result := r.start(ctx, name)
	redistest.Eventually(r.t, "a waiter", func() bool { return r.Stats().Waiting > before })
	return result
}

func granted(t *testing.T, result <-chan outcome) *lock.Lease {
	t.Helper()
	got := redistest.Receive(t, result)
	require.NoError(t, got.err)
	return got.Lease
}

func causeOf(t *testing.T, lease *lock.Lease) error {
	t.Helper()
	redistest.Receive(t, lease.Context().Done())
	return context.Cause(lease.Context())
}

func TestAcquireAndRelease(t *testing.T) {
	eachRig(t, lock.Config{}, func(t *testing.T, r *rig, rdb *redis.Client) {
		const name = "a 'name'\r\n\x00]]"
		ctx, cancel := context.WithCancel(r.ctx)
		lease, err := r.Acquire(ctx, name)
		require.NoError(t, err)
		cancel()
		require.NoError(t, lease.Context().Err(), "ctx bounds only the call")
		state := r.inspect(name)
		require.Regexp(t, `^\w+:\d+$`, state.Holder)
		require.Equal(t, map[string]string{state.Holder: "1"}, rdb.HGetAll(r.ctx, name).Val())
		require.InDelta(t, 25*time.Second, state.TTL, float64(5*time.Second))
		_, err = r.TryAcquire(r.ctx, name)
		require.ErrorIs(t, err, lock.ErrHeld)
		require.Equal(t, lock.Stats{Acquired: 1, Held: 1}, r.Stats())

		require.NoError(t, lease.Release(lease.Context()))
		require.ErrorIs(t, causeOf(t, lease), lock.ErrReleased)
		require.ErrorIs(t, lease.Release(r.ctx), lock.ErrReleased)
		require.False(t, r.inspect(name).Held())
		require.Zero(t, rdb.DBSize(r.ctx).Val())
	})
}

func TestReentry(t *testing.T) {
	eachRig(t, long, func(t *testing.T, r *rig, _ *redis.Client) {
		outer := r.acquire("a")
		require.NoError(t, r.Do(outer.Context(), "b", func(ctx context.Context) error {
			require.NoError(t, r.Do(ctx, "b", func(context.Context) error { return nil }))
			inner, err := r.TryAcquire(ctx, "a")
			require.NoError(t, err)
			require.Equal(t, 2, r.inspect("a").Holds)
			return inner.Release(ctx)
		}))
		require.Equal(t, 1, r.inspect("a").Holds)

		inner, err := r.Acquire(outer.Context(), "a")
		require.NoError(t, err)
		require.NoError(t, outer.Release(r.ctx))
		require.NoError(t, inner.Context().Err())
		_, err = r.TryAcquire(context.WithoutCancel(outer.Context()), "a")
		require.ErrorIs(t, err, lock.ErrHeld, "a released lease opens nothing")
		require.NoError(t, inner.Release(r.ctx))
		require.False(t, r.inspect("a").Held())
	})
}

func TestDo(t *testing.T) {
	eachRig(t, lock.Config{Fencing: true}, func(t *testing.T, r *rig, rdb *redis.Client) {
		require.ErrorContains(t, r.Do(r.ctx, "a", func(context.Context) error { panic("boom") }), "panic: boom")
		ctx, cancel := context.WithCancel(r.ctx)
		require.Equal(t, context.Canceled, r.Do(ctx, "a", func(ctx context.Context) error {
			require.EqualValues(t, 2, lock.Token(ctx))
			cancel()
			return ctx.Err()
		}))
		require.Equal(t, []string{"redisson_lock_token:{a}"}, rdb.Keys(r.ctx, "*").Val())
		require.ErrorIs(t, r.Do(r.ctx, "a", func(ctx context.Context) error { return rdb.Del(ctx, "a").Err() }), lock.ErrLeaseLost)
	})
}

func TestReleasingALostLockFreesNoOther(t *testing.T) {
	eachRig(t, long, func(t *testing.T, r *rig, _ *redis.Client) {
		first := r.acquire("a")
		waiter := r.queue(r.ctx, "a")
		held, err := r.ForceRelease(r.ctx, "a")
		require.NoError(t, err)
		require.True(t, held)
		second := granted(t, waiter)
		require.ErrorIs(t, first.Release(r.ctx), lock.ErrLeaseLost)
		require.NoError(t, second.Release(r.ctx))
		held, err = r.ForceRelease(r.ctx, "a")
		require.NoError(t, err)
		require.False(t, held)
	})
}

func TestWatchdog(t *testing.T) {
	eachRig(t, lock.Config{Lease: 3 * time.Second}, func(t *testing.T, r *rig, rdb *redis.Client) {
		require.ErrorIs(t, r.Do(r.ctx, "a", func(ctx context.Context) error {
			require.Never(t, func() bool { return ctx.Err() != nil }, 4*time.Second, 50*time.Millisecond)
			require.EqualValues(t, 1, rdb.Del(ctx, "a").Val())
			redistest.Receive(t, ctx.Done())
			require.ErrorContains(t, context.Cause(ctx), "no longer has it")
			return nil
		}), lock.ErrLeaseLost)
		require.Equal(t, lock.Stats{Acquired: 1, Lost: 1}, r.Stats())
	})
}

func TestFixedLease(t *testing.T) {
	eachRig(t, lock.Config{Lease: time.Second, Fixed: true}, func(t *testing.T, r *rig, _ *redis.Client) {
		first := r.acquire("a")
		r.acquire("a") // woken by nothing but the end of the lease
		require.ErrorContains(t, causeOf(t, first), "fixed lease")
		require.ErrorIs(t, first.Release(r.ctx), lock.ErrLeaseLost)
	})
}

func TestClose(t *testing.T) {
	eachRig(t, long, func(t *testing.T, r *rig, _ *redis.Client) {
		lease := r.acquire("a")
		waiters := []<-chan outcome{r.queue(r.ctx, "a"), r.queue(r.ctx, "a")}
		require.NoError(t, r.Health())
		require.NoError(t, r.Close(r.ctx))
		for _, waiter := range waiters {
			require.ErrorIs(t, redistest.Receive(t, waiter).err, redisbus.ErrClosed)
		}
		require.ErrorIs(t, causeOf(t, lease), redisbus.ErrClosed)
		require.True(t, r.inspect("a").Held(), "the holder may still be inside")
		require.NoError(t, lease.Release(lease.Context()))
		require.False(t, r.inspect("a").Held())
		_, err := r.Acquire(r.ctx, "a")
		require.ErrorIs(t, err, redisbus.ErrClosed)
		require.ErrorIs(t, r.Health(), redisbus.ErrClosed)
	})
}

func TestBadInput(t *testing.T) {
	eachRig(t, lock.Config{}, func(t *testing.T, r *rig, rdb *redis.Client) {
		require.NoError(t, errors.Join(rdb.Set(r.ctx, "text", "mine", 0).Err(), rdb.HSet(r.ctx, "hash", "f", "v").Err()))
		second := func(_ any, err error) error { return err }
		for _, c := range []struct {
			err  error
			want string
		}{
			{second(lock.New(nil, lock.Config{})), "client is nil"},
			{second(lock.New(rdb, lock.Config{Lease: 30})), "at least 100ms"},
			{second(r.Acquire(r.ctx, "")), "name is empty"},
			{r.Do(r.ctx, "a", nil), "function is nil"},
			{second(r.Acquire(r.ctx, "text")), "WRONGTYPE"},
			{second(r.ForceRelease(r.ctx, "text")), "WRONGTYPE"},
			{second(r.Inspect(r.ctx, "hash")), "no lock"},
		} {
			require.ErrorContains(t, c.err, c.want)
		}
		require.Equal(t, "mine", rdb.Get(r.ctx, "text").Val())
	})
}

func TestLeaseContextHasTheToken(t *testing.T) {
	eachRig(t, lock.Config{Fencing: true}, func(t *testing.T, r *rig, _ *redis.Client) {
		require.EqualValues(t, 1, lock.Token(r.acquire("a").Context()))
	})
}

func TestNameThatHoldsOtherData(t *testing.T) {
	eachRig(t, long, func(t *testing.T, r *rig, rdb *redis.Client) {
		require.NoError(t, rdb.Set(r.ctx, "a", "text", 0).Err())
		_, err := r.Acquire(r.ctx, "a")
		require.ErrorContains(t, err, "a key that holds other data")
	})
}

func TestReenteringALostLockFails(t *testing.T) {
	eachRig(t, lock.Config{}, func(t *testing.T, r *rig, rdb *redis.Client) {
		lease := r.acquire("a")
		require.NoError(t, rdb.Del(r.ctx, "a").Err())
		_, err := r.Acquire(lease.Context(), "a")
		require.ErrorIs(t, err, lock.ErrLeaseLost)
		require.ErrorIs(t, causeOf(t, lease), lock.ErrLeaseLost)
		require.False(t, r.inspect("a").Held())
	})
}

func TestTheManualsACLIsEnough(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/lock.md")
	require.NoError(t, err)
	var command []any
	for word := range strings.FieldsSeq(regexp.MustCompile("ACL SETUSER[^`]+").FindString(string(page))) {
		command = append(command, word)
	}
	server := redistest.Start(t)
	server.AddReplica()
	admin := server.Client()
	require.NoError(t, admin.Do(t.Context(), command...).Err())
	proxy := redistest.NewProxy(t, server.Addr)
	rdb := proxy.Client(func(o *redis.Options) { o.Username, o.Password = "locker", "secret" })
	r := newRig(t, rdb, lock.Config{Lease: time.Hour, Fencing: true})
	r.SetLinger(time.Millisecond)

	proxy.DropReply("eval")
	lease := r.acquire("stock:1")
	waiter := r.queue(r.ctx, "stock:1")
	redistest.Eventually(t, "the waiter to subscribe", func() bool { return len(admin.PubSubChannels(r.ctx, "*").Val()) == 1 })
	require.NoError(t, r.Do(lease.Context(), "stock:1", func(context.Context) error { return nil }))
	require.NoError(t, lease.Release(r.ctx))
	require.EqualValues(t, 2, granted(t, waiter).Token())
	require.True(t, r.inspect("stock:1").Held())
	_, err = r.ForceRelease(r.ctx, "stock:1")
	require.NoError(t, err)
	redistest.Eventually(t, "the line to unsubscribe", func() bool { return len(admin.PubSubChannels(r.ctx, "*").Val()) == 0 })
	require.Empty(t, admin.ACLLog(r.ctx, 10).Val())
}
