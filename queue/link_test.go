package queue_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

// proxied returns a proxy to a new server, and a client that bypasses it.
func proxied(t *testing.T) (*redistest.Proxy, *redis.Client) {
	t.Helper()
	server, direct := realServer(t)
	return redistest.NewProxy(t, server.Addr), direct
}

// withLostReply runs a test for both ways to lose the reply to a command.
func withLostReply(t *testing.T, test func(t *testing.T, faulty, direct *redis.Client, lose func(match string) <-chan struct{})) {
	t.Helper()
	t.Parallel()
	for name, lose := range map[string]func(*redistest.Proxy, string) <-chan struct{}{
		"link closes":      (*redistest.Proxy).DropReply,
		"link goes silent": (*redistest.Proxy).SwallowReply,
	} {
		t.Run(name, func(t *testing.T) {
			proxy, direct := proxied(t)
			faulty := proxy.Client(func(o *redis.Options) { o.ReadTimeout = time.Second })
			test(t, faulty, direct, func(match string) <-chan struct{} { return lose(proxy, match) })
		})
	}
}

func TestLostReplyToASendAddsOneJob(t *testing.T) {
	withLostReply(t, func(t *testing.T, faulty, _ *redis.Client, lose func(string) <-chan struct{}) {
		q := newQueue[int](t, faulty, "q", queue.Config{})
		lost := lose("eval")
		enqueue(t, q, 1)
		redistest.Receive(t, lost)
		require.Equal(t, counts{ready: 1}, countsOf(t, q))

		f, groups := newFanout[int](t, faulty, queue.Config{}, "a", "b")
		lost = lose("eval")
		_, err := f.Publish(t.Context(), 1, queue.ID("mine"), queue.Delay(time.Hour))
		require.NoError(t, err, "it is no duplicate of itself")
		redistest.Receive(t, lost)
		require.Equal(t, []counts{{scheduled: 1}, {scheduled: 1}}, []counts{countsOf(t, groups[0]), countsOf(t, groups[1])})

		lost = lose("eval")
		requireCancel(t, f.Cancel, "mine", queue.Cancelled)
		redistest.Receive(t, lost)
	})
}

func TestLostReplyToAClaimStrandsNothing(t *testing.T) {
	withLostReply(t, func(t *testing.T, faulty, direct *redis.Client, lose func(string) <-chan struct{}) {
		q := newQueue[int](t, direct, "q", queue.Config{})
		fill(t, q, 10)
		lost := lose("eval")
		in := collect(t, newQueue[int](t, faulty, "q", queue.Config{}), serial)
		redistest.Receive(t, lost)
		for i := range 10 {
			m := in.next(t)
			require.Equal(t, []int{i, 1}, []int{m.Payload, m.Attempt})
		}
		awaitCounts(t, q, counts{})
		require.Empty(t, in)
	})
}

func TestLostReplyToASettlementAppliesItOnce(t *testing.T) {
	withLostReply(t, func(t *testing.T, faulty, direct *redis.Client, lose func(string) <-chan struct{}) {
		q := newQueue[int](t, direct, "q", queue.Config{})
		in, died := newInbox[int](), make(chan queue.JobInfo, 2)
		stop := work(t, newQueue[int](t, faulty, "q", queue.Config{}), queue.WorkerConfig{OnDead: func(_ context.Context, job queue.JobInfo) { died <- job }},
			func(ctx context.Context, m *redisbus.Message[int]) error {
				if m.Payload == 1 {
					return in.answering(queue.Permanent(errBusy))(ctx, m)
				}
				return in.handle(ctx, m)
			})
		for i, verdict := range []string{"\r\ndone\r\n", "\r\nfail\r\n"} {
			lost := lose(verdict)
			enqueue(t, q, i)
			redistest.Receive(t, lost)
		}
		redistest.Receive(t, died)
		stop()
		require.Equal(t, queue.Stats{Dead: 1, Done: 1, Failed: 1}, stats(t, q))
		require.Len(t, in, 2)
		require.Empty(t, died)
	})
}

func TestSendCutShortCanBeRepeatedUnderItsID(t *testing.T) {
	proxy, direct := proxied(t)
	q := newQueue[int](t, proxy.Client(func(o *redis.Options) { o.ReadTimeout = time.Second }), "q", queue.Config{})
	enqueue(t, q, 0)
	sendUntil := func(cut <-chan struct{}, v int) string {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-cut; cancel() }()
		id, err := q.Enqueue(ctx, v)
		require.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
		require.ErrorIs(t, err, context.Canceled)
		return id
	}

	added := sendUntil(proxy.SwallowReply("eval"), 1)
	enqueue(t, q, 2)
	_, err := q.Enqueue(t.Context(), 1, queue.ID(added))
	require.ErrorIs(t, err, queue.ErrDuplicate)

	proxy.Silence()
	soon, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	enqueue(t, q, 3, queue.ID(sendUntil(soon.Done(), 3)))

	require.Equal(t, counts{ready: 4}, countsOf(t, q))
	require.Equal(t, upTo(4), collect(t, newQueue[int](t, direct, "q", queue.Config{}), serial).payloads(t, 4))
}

func TestIdleWorkerSurvivesASilentLink(t *testing.T) {
	proxy, direct := proxied(t)
	in := collect(t, newQueue[int](t, proxy.Client(), "q", queue.Config{}), queue.WorkerConfig{})
	awaitBlocked(t, direct, 2)
	proxy.Silence()
	start := time.Now()
	enqueue(t, newQueue[int](t, direct, "q", queue.Config{}), 1)
	require.Equal(t, 1, in.next(t).Payload)
	t.Logf("back after %v", time.Since(start))
}

func TestLongReplyOnASlowLinkIsNotTakenForSilence(t *testing.T) {
	proxy, direct := proxied(t)
	q := newQueue[string](t, direct, "q", queue.Config{})
	enqueue(t, q, strings.Repeat("x", 2<<20))
	proxy.SetRate(600 << 10) // 3.4 s, and a round trip is given 3
	require.Len(t, collect(t, newQueue[string](t, proxy.Client(), "q", queue.Config{}), serial).next(t).Payload, 2<<20)
}

func TestCutOffWorkerIsToldAndItsLateResultChangesNothing(t *testing.T) {
	proxy, direct := proxied(t)
	q := newQueue[int](t, direct, "q", queue.Config{})
	enqueue(t, q, 1)
	d, causes := newInbox[int](), make(chan error, 1)
	cutOff, stop := run(t, queue.WorkerConfig{Concurrency: 1, Lease: shortLease}, newQueue[int](t, proxy.Client(), "q", queue.Config{}).Bind(
		func(ctx context.Context, m *redisbus.Message[int]) error {
			causes <- d.holding(t, nil)(ctx, m)
			return nil
		}))
	d.next(t)
	proxy.Partition()

	in, release := newInbox[int](), make(chan struct{})
	work(t, q, queue.WorkerConfig{Lease: shortLease}, in.holding(t, release))
	in.next(t)
	require.Len(t, causes, 1, "the first handler must be cancelled before the second starts")
	require.ErrorIs(t, <-causes, queue.ErrLeaseLost)
	require.Error(t, cutOff.Health())

	proxy.Heal()
	redistest.Eventually(t, "the worker to be back", func() bool { return cutOff.Health() == nil })
	stop()
	require.Equal(t, queue.Stats{Active: 1, Workers: 1}, stats(t, q))
	close(release)
}

func TestLapsedLeaseIsUnhealthyBeforeAnyExchangeFails(t *testing.T) {
	proxy, direct := proxied(t)
	enqueue(t, newQueue[int](t, direct, "q", queue.Config{}), 1)
	cfg := queue.WorkerConfig{Concurrency: 1, Grace: time.Millisecond, Lease: time.Second} // it ends before a silent exchange is given up
	partition, lapsed := sync.OnceFunc(proxy.Partition), newInbox[int]()
	pool, _ := run(t, cfg, newQueue[int](t, proxy.Client(), "q", queue.Config{}).Bind(func(ctx context.Context, m *redisbus.Message[int]) error {
		partition()
		<-ctx.Done()
		return lapsed.handle(ctx, m)
	}))
	defer proxy.Heal()
	lapsed.next(t)
	require.Error(t, pool.Health())
}

func TestWorkerStopsWhileRedisIsUnreachable(t *testing.T) {
	proxy, direct := proxied(t)
	log, logs := redistest.Logs(t)
	enqueue(t, newQueue[int](t, direct, "busy", queue.Config{}), 1)
	in, release := newInbox[int](), make(chan struct{})
	var stops []func()
	for name, cfg := range map[string]queue.Config{"idle": {}, "busy": {Logger: log}, "popped": {AtMostOnce: true}} {
		stops = append(stops, work(t, newQueue[int](t, proxy.Client(), name, cfg), queue.WorkerConfig{Concurrency: 2, Lease: time.Hour, Grace: time.Hour}, in.holding(t, release)))
	}
	in.next(t)
	awaitBlocked(t, direct, 6)
	proxy.Partition()
	close(release)
	for _, stop := range stops {
		stop()
	}
	require.Equal(t, 1, logs.FilterMessage("worker stopped before Redis had all its results").Len())
}

func TestCallersLeaveNothingBehindWhileRedisIsDown(t *testing.T) {
	proxy, _ := proxied(t)
	q := newQueue[string](t, proxy.Client(), "q", queue.Config{})
	enqueue(t, q, "before")
	proxy.Partition()

	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() {
			for range 20 {
				ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
				_, err := q.Enqueue(ctx, "during")
				cancel()
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			}
		})
	}
	wg.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	_, err := q.Stats(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	proxy.Heal()
	enqueue(t, q, "after")
	require.Equal(t, counts{ready: 2}, countsOf(t, q), "what the callers gave up on must not have been kept")
}

func TestStoppingOnASilentLinkStillDeliversResults(t *testing.T) {
	proxy, direct := proxied(t)
	q := newQueue[int](t, direct, "q", queue.Config{})
	enqueue(t, q, 1)
	in, release := newInbox[int](), make(chan struct{})
	stop := work(t, newQueue[int](t, proxy.Client(), "q", queue.Config{}), serial, in.holding(t, release))
	stopPopping := work(t, newQueue[int](t, proxy.Client(), "popped", queue.Config{AtMostOnce: true}), queue.WorkerConfig{Concurrency: 1, Grace: time.Hour}, in.handle)
	in.next(t)
	awaitBlocked(t, direct, 1)
	proxy.Silence()
	close(release)
	stop()
	stopPopping()
	require.Equal(t, queue.Stats{Done: 1}, stats(t, q))
}

func TestCancelledIDIsFreeAfterAnUnknownOutcome(t *testing.T) {
	proxy, _ := proxied(t)
	q := newQueue[int](t, proxy.Client(func(o *redis.Options) { o.ReadTimeout = time.Second }), "q", queue.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	lost := proxy.SwallowReply("eval")
	go func() { <-lost; cancel() }()
	_, err := q.Enqueue(ctx, 1, queue.ID("a"), queue.Delay(time.Hour))
	require.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
	requireCancel(t, q.Cancel, "a", queue.Cancelled)
	enqueue(t, q, 2, queue.ID("a"))
}

func TestLostReplyToARedriveIsNotTakenForAMissingJob(t *testing.T) {
	proxy, _ := proxied(t)
	q := newQueue[int](t, proxy.Client(), "q", queue.Config{})
	id := enqueue(t, q, 1)
	kill(t, q, 1)
	proxy.DropReply("\r\nredrive\r\n")
	require.ErrorIs(t, q.Admin().Redrive(t.Context(), id), redisbus.ErrOutcomeUnknown)
	require.Equal(t, counts{ready: 1}, countsOf(t, q))
}
