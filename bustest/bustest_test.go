package bustest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/bustest"
	"github.com/redisbus/redisbus/codec/msgpack"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func open(t *testing.T, bus *bustest.Bus, name string, cfg queue.Config) *queue.Queue[int] {
	t.Helper()
	cfg.Logger = zap.NewNop()
	q, err := queue.New[int](bus.Client, name, cfg)
	require.NoError(t, err)
	return q
}

func enqueue(t *testing.T, q *queue.Queue[int], v int, opts ...queue.Option) {
	t.Helper()
	_, err := q.Enqueue(t.Context(), v, opts...)
	require.NoError(t, err)
}

// work runs a pool until the test ends.
func work(t *testing.T, bindings ...queue.Binding) {
	t.Helper()
	pool, err := queue.NewPool(queue.WorkerConfig{}, bindings...)
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- pool.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-ended) })
}

// seen is a handler that notes its payloads.
type seen []int

func (s *seen) handle(_ context.Context, m *redisbus.Message[int]) error {
	*s = append(*s, m.Payload)
	return nil
}

func TestEnqueuedReadsEveryWaitingJobWithTheQueuesCodec(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	q := open(t, bus, "q", queue.Config{Codec: msgpack.Codec})
	enqueue(t, q, -1, queue.Delay(time.Hour))
	want := slices.Repeat([]int{0}, 250) // several pages
	_, err := q.EnqueueBatch(t.Context(), want)
	require.NoError(t, err)
	for n := 1; n <= 3; n++ {
		enqueue(t, q, n, queue.Key("k"), queue.Header("h", "v"))
	}

	require.Equal(t, append(want, 1, 2, 3, -1), bustest.Enqueued(bus, q))
	last := bustest.Jobs(bus, q, queue.Ready)[252]
	require.Equal(t, "k", last.Key)
	require.Equal(t, map[string]string{"h": "v"}, last.Headers)
	require.WithinDuration(t, bus.Now().Add(time.Hour), bustest.Jobs(bus, q, queue.Scheduled)[0].At, 0)
}

func TestPublishedNeedsNoListener(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	publisher, err := pubsub.NewPublisher[int](bus.Client, pubsub.PublisherConfig{Codec: msgpack.Codec, Headers: true})
	require.NoError(t, err)
	receivers, err := publisher.Publish(t.Context(), "news", 1, pubsub.Header("h", "v"))
	require.NoError(t, err)
	require.Zero(t, receivers)
	require.NoError(t, publisher.PublishBatch(t.Context(), "news", []int{2, 3}))

	news := bustest.Published[int](bus, "news", pubsub.Codec(msgpack.Codec))
	require.Len(t, news, 3)
	require.Equal(t, []int{1, 2, 3}, []int{news[0].Payload, news[1].Payload, news[2].Payload})
	require.Equal(t, "v", news[0].Headers["h"])
	require.Empty(t, bustest.Published[int](bus, "other"))
}

func TestADelayEndsExactlyWhenTheClockGetsThere(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	q := open(t, bus, "q", queue.Config{})
	enqueue(t, q, 1, queue.Delay(time.Hour))
	enqueue(t, q, 2, queue.At(bus.Now().Add(time.Hour)))

	var got seen
	bus.Advance(time.Hour - time.Millisecond)
	require.Equal(t, queue.Stats{Scheduled: 2}, bustest.Drain(bus, q, got.handle))
	bus.Advance(time.Millisecond)
	require.Equal(t, queue.Stats{Done: 2}, bustest.Drain(bus, q, got.handle))
	require.Equal(t, seen{1, 2}, got)
}

func TestRetriesEndInADeadLetter(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	q := open(t, bus, "q", queue.Config{MaxAttempts: 3})
	enqueue(t, q, 7)
	refuse := func(context.Context, *redisbus.Message[int]) error { return errors.New("declined") }

	for attempt := range int64(3) {
		require.Equal(t, attempt+1, bustest.Drain(bus, q, refuse).Failed)
		bus.Advance(10 * time.Minute) // the longest default backoff
	}
	dead := bustest.Jobs(bus, q, queue.Dead)
	require.Equal(t, 7, dead[0].Payload)
	require.Equal(t, "declined", dead[0].LastError)
}

func TestAnUndecodableDeadLetterCanBeRead(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	q := open(t, bus, "q", queue.Config{})
	require.NoError(t, bus.Client.LPush(t.Context(), "q", "junk").Err())
	bustest.Drain(bus, q, new(seen).handle)
	require.Equal(t, "junk", string(bustest.Jobs(bus, q, queue.Dead)[0].JobInfo.Payload))
}

func TestAdvanceFreesAnIDAndLeavesAPauseAlone(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	q := open(t, bus, "q", queue.Config{})
	enqueue(t, q, 1, queue.ID("x"))
	bustest.Drain(bus, q, new(seen).handle)
	_, err := q.Enqueue(t.Context(), 2, queue.ID("x"))
	require.ErrorIs(t, err, queue.ErrDuplicate)

	require.NoError(t, q.Admin().Pause(t.Context()))
	bus.Advance(6 * time.Minute)
	enqueue(t, q, 2, queue.ID("x"))
	require.EqualValues(t, 1, bustest.Drain(bus, q, new(seen).handle).Ready)
}

func TestDrainFinishesUnderAnyConfig(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]queue.Config{"rate limit": {RateLimit: 0.001}, "at most once": {AtMostOnce: true}, "plain": {Plain: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bus := bustest.New(t)
			q := open(t, bus, "q", cfg)
			_, err := q.EnqueueBatch(t.Context(), []int{1, 2, 3})
			require.NoError(t, err)
			var got seen
			bustest.Drain(bus, q, got.handle)
			require.Equal(t, seen{1, 2, 3}, got)
		})
	}
}

func TestAdvanceWakesARunningWorker(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	q, handled := open(t, bus, "q", queue.Config{}), make(chan int, 2)
	enqueue(t, q, 1)
	enqueue(t, q, 2, queue.Delay(time.Hour))
	ended := make(chan error)
	go func() { // with a lease so long that no heartbeat comes to the rescue
		ended <- q.Work(t.Context(), func(_ context.Context, m *redisbus.Message[int]) error {
			handled <- m.Payload
			return nil
		}, queue.WorkerConfig{Lease: 24 * time.Hour})
	}()
	t.Cleanup(func() { require.NoError(t, <-ended) })

	bus.AwaitIdle(q)
	require.Equal(t, 1, <-handled)
	bus.Advance(time.Hour)
	require.Equal(t, 2, redistest.Receive(t, handled))
}

func TestAwaitIdleFollowsWorkFromQueueToQueue(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	ping, pong := open(t, bus, "ping", queue.Config{}), open(t, bus, "pong", queue.Config{})
	last := make(chan struct{}, 1)
	passTo := func(other *queue.Queue[int]) redisbus.Handler[int] {
		return func(ctx context.Context, m *redisbus.Message[int]) error {
			if m.Payload == 0 {
				last <- struct{}{}
				return nil
			}
			_, err := other.Enqueue(ctx, m.Payload-1)
			return err
		}
	}
	work(t, ping.Bind(passTo(pong)), pong.Bind(passTo(ping)))
	enqueue(t, ping, 10)

	bus.AwaitIdle(ping, pong)
	require.Len(t, last, 1)
}

func TestTwiceDeliversEachJobAgainAndSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	bus := bustest.New(t)
	q := open(t, bus, "q", queue.Config{MaxAttempts: 1})
	enqueue(t, q, 1, queue.Key("k"))
	require.NoError(t, bus.Client.LPush(t.Context(), "q", 2).Err())

	deliveries := map[string][]int{}
	stats := bustest.Drain(bus, q, bustest.Twice(func(_ context.Context, m *redisbus.Message[int]) error {
		deliveries[m.ID] = append(deliveries[m.ID], m.Payload, m.Attempt)
		m.Payload = 0
		return nil
	}))
	require.Equal(t, queue.Stats{Done: 2}, stats)
	require.Len(t, deliveries, 2)
	for _, got := range deliveries {
		require.Contains(t, [][]int{{1, 1, 1, 1}, {2, 1, 2, 1}}, got)
	}
}

func TestMisuseFailsTheTestAndSaysWhy(t *testing.T) {
	t.Parallel()
	inner := new(standIn)
	defer inner.end()
	bus := bustest.New(inner)
	q := open(t, bus, "q", queue.Config{})
	failure := func(fn func()) (message any) {
		defer func() { message = recover() }()
		fn()
		return nil
	}
	require.NoError(t, bus.Client.LPush(t.Context(), "q", "junk").Err())
	require.NoError(t, bus.Client.Publish(t.Context(), "news", "junk").Err())

	require.Contains(t, failure(func() { bustest.Enqueued(bus, q) }), "decode int")
	require.Contains(t, failure(func() { bustest.Published[int](bus, "news") }), "decode int")
	require.Contains(t, failure(func() { bustest.Drain(bus, q, nil) }), "the handler is nil")
	require.Contains(t, failure(func() { bus.Advance(-time.Second) }), "time only moves forward")
	bus.SetPatience(0)
	require.Contains(t, failure(func() { bus.AwaitIdle(q) }), `queue "q" has 1 ready, 0 active and 0 scheduled jobs, and 0 workers`)
}
