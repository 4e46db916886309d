package queue_test

import (
	"context"
	"errors"
	"math"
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

func TestJobWaitsForAWorkerAndArrivesWhole(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[order](t, rdb, "orders", queue.Config{})
		const awkward = "a b=c\n%2\x00é"
		before := time.Now().Truncate(time.Millisecond)
		id := enqueue(t, q, order{1, "tea"}, queue.Header(awkward, awkward), queue.Header("empty", ""), queue.Key(awkward))
		require.Equal(t, counts{ready: 1}, countsOf(t, q))

		in := newInbox[order]()
		stop := work(t, q, serial, in.handle)
		m := in.next(t)
		require.WithinRange(t, m.SentAt, before, time.Now())
		require.Equal(t, redisbus.Message[order]{
			Meta:    redisbus.Meta{ID: id, Source: "orders", Key: awkward, Headers: map[string]string{awkward: awkward, "empty": ""}, SentAt: m.SentAt, Attempt: 1},
			Payload: order{1, "tea"},
		}, *m)
		stop()
		require.Equal(t, queue.Stats{Done: 1}, stats(t, q))
		requireTidy(t, rdb)
	})
}

func TestAnyBytesSurvive(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[string](t, rdb, "q", queue.Config{})
		payloads := []string{"", "\n", "\x00\xff\r\n", "\x1erb1 id 1 tries=9\nnested", "\x1erb9 ", strings.Repeat("x", 3<<20)}
		_, err := q.EnqueueBatch(t.Context(), payloads)
		require.NoError(t, err)

		// Each is rewritten once, by a retry.
		in := newInbox[string]()
		work(t, q, serial, func(ctx context.Context, m *redisbus.Message[string]) error {
			if m.Attempt == 1 {
				return errors.New("once more: 100% \n more")
			}
			return in.handle(ctx, m)
		})
		require.ElementsMatch(t, payloads, in.payloads(t, len(payloads)))
	})
}

func TestJobsRunInTheOrderSent(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		ids, err := q.EnqueueBatch(t.Context(), upTo(2500))
		require.NoError(t, err)
		in := collect(t, q, serial)
		for i, id := range ids {
			m := in.next(t)
			require.Equal(t, i, m.Payload)
			require.Equal(t, id, m.ID)
		}
	})
}

func TestConcurrentCallersShareRoundTripsAndKeepTheirOrder(t *testing.T) {
	server, rdb := realServer(t)
	proxy := redistest.NewProxy(t, server.Addr)
	proxy.SetDelay(2 * time.Millisecond)
	q := newQueue[[2]int](t, proxy.Client(), "q", queue.Config{})
	const callers, perCaller = 32, 20
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for n := range perCaller {
				_, err := q.Enqueue(t.Context(), [2]int{caller, n})
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	require.Less(t, commandCounts(t, rdb)["lpush"], callers*perCaller/4)

	next := map[int]int{}
	for _, job := range collect(t, q, serial).payloads(t, callers*perCaller) {
		require.Equal(t, next[job[0]], job[1])
		next[job[0]]++
	}
}

func TestForeignProducerAndConsumer(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		// The lease is so long that only the doorbell can find the job.
		in := collect(t, newQueue[string](t, rdb, "demo:mq:test", queue.Config{}), queue.WorkerConfig{Lease: time.Hour})
		for range 3 {
			require.NoError(t, rdb.LPush(t.Context(), "demo:mq:test", "Hello World").Err())
			m := in.next(t)
			require.Equal(t, "Hello World", m.Payload)
			require.NotEmpty(t, m.ID)
			require.Zero(t, m.SentAt)
		}

		plain := newQueue[order](t, rdb, "plain", queue.Config{Plain: true})
		require.Empty(t, enqueue(t, plain, order{7, "tea"}))
		require.Equal(t, []string{"plain", `{"id":7,"item":"tea"}`}, rdb.BRPop(t.Context(), time.Second, "plain").Val())
	})
}

func TestBareJobKeepsItsID(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[string](t, rdb, "q", queue.Config{MaxAttempts: 2})
		require.NoError(t, rdb.LPush(t.Context(), "q", "same", "same").Err())
		in := newInbox[string]()
		stop := work(t, q, queue.WorkerConfig{Concurrency: 2, Grace: time.Millisecond}, in.holding(t, nil))
		ids := []string{in.next(t).ID, in.next(t).ID}
		require.NotEqual(t, ids[0], ids[1])
		stop()

		work(t, q, serial, in.answering(errors.New("no")))
		awaitCounts(t, q, counts{dead: 2})
		require.ElementsMatch(t, append(ids, ids...), []string{in.next(t).ID, in.next(t).ID, in.next(t).ID, in.next(t).ID})
		dead := list(t, q.Admin(), queue.Dead)
		require.ElementsMatch(t, ids, []string{dead[0].ID, dead[1].ID})
	})
}

func TestOneBadJobFailsAlone(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[any](t, rdb, "q", queue.Config{MaxPayload: 100})
		ids, err := q.EnqueueJobs(t.Context(), []queue.Job[any]{
			{Payload: "first", Options: []queue.Option{queue.ID("a")}},
			{Payload: math.NaN()},
			{Payload: strings.Repeat("x", 100)},
			{Payload: "again", Options: []queue.Option{queue.ID("a")}},
			{Payload: "fat", Options: []queue.Option{queue.Header("h", strings.Repeat("x", 70_000))}},
			{Payload: "last"},
		})
		var failed *redisbus.BatchError
		require.ErrorAs(t, err, &failed)
		require.ErrorContains(t, err, "4 of 6 messages failed, the first at index 1")
		require.NoError(t, failed.Errs[0])
		require.ErrorContains(t, failed.Errs[1], "NaN")
		require.ErrorIs(t, failed.Errs[2], redisbus.ErrTooLarge)
		require.ErrorIs(t, failed.Errs[3], queue.ErrDuplicate)
		require.ErrorIs(t, failed.Errs[4], redisbus.ErrTooLarge)
		require.NoError(t, failed.Errs[5])
		require.Equal(t, "a", ids[0])
		require.Equal(t, counts{ready: 2}, countsOf(t, q))
		require.Equal(t, []any{"first", "last"}, collect(t, q, serial).payloads(t, 2))
	})
}

func TestEndedContextSendsNothing(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{})
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := q.EnqueueBatch(ctx, upTo(2500))
		var failed *redisbus.BatchError
		require.ErrorAs(t, err, &failed)
		for _, err := range failed.Errs {
			require.ErrorIs(t, err, context.Canceled)
			require.NotErrorIs(t, err, redisbus.ErrOutcomeUnknown)
		}
		require.Equal(t, counts{}, countsOf(t, q))
	})
}

func TestSendingMiddleware(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		errVeto := errors.New("veto")
		results := map[string]error{}
		q := newQueue[int](t, rdb, "q", queue.Config{Middleware: []redisbus.Middleware{
			func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
				results[m.ID] = next(ctx)
				return results[m.ID]
			},
			func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
				switch m.ID {
				case "vetoed":
					return errVeto
				case "panics":
					panic("boom")
				}
				m.Headers = map[string]string{"via": m.Source + "/" + m.ID}
				return next(ctx)
			},
		}})
		enqueue(t, q, 0, queue.ID("taken"))
		var jobs []queue.Job[int]
		for i, id := range []string{"vetoed", "taken", "panics", "good"} {
			jobs = append(jobs, queue.Job[int]{Payload: i, Options: []queue.Option{queue.ID(id)}})
		}
		_, err := q.EnqueueJobs(t.Context(), jobs)
		require.ErrorIs(t, err, errVeto)
		require.ErrorIs(t, results["taken"], queue.ErrDuplicate)
		require.ErrorContains(t, results["panics"], "boom")
		require.NoError(t, results["good"])

		require.Equal(t, counts{ready: 2}, countsOf(t, q))
		in := collect(t, q, serial)
		require.Equal(t, "q/taken", in.next(t).Headers["via"])
		require.Equal(t, "q/good", in.next(t).Headers["via"])
	})
}

func TestMaxLenRefusesAndNeverTrims(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		q := newQueue[int](t, rdb, "q", queue.Config{MaxLen: 4})
		enqueue(t, q, -1, queue.Delay(time.Hour))
		fill(t, q, 2, queue.Key("k"))
		_, err := q.EnqueueBatch(t.Context(), []int{2, 3})
		var failed *redisbus.BatchError
		require.ErrorAs(t, err, &failed)
		require.NoError(t, failed.Errs[0])
		require.ErrorIs(t, failed.Errs[1], queue.ErrFull)
		_, err = q.Enqueue(t.Context(), 4, queue.ID("later"))
		require.ErrorIs(t, err, queue.ErrFull)

		require.ElementsMatch(t, upTo(3), collect(t, q, serial).payloads(t, 3))
		enqueue(t, q, 4, queue.ID("later"))
	})
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	t.Parallel()
	_, rdb := redistest.Mini(t)
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	open := func(rdb redis.UniversalClient, name string, cfg queue.Config) error {
		_, err := queue.New[string](rdb, name, cfg)
		return err
	}
	send := func(cfg queue.Config, payload string, opts ...queue.Option) error {
		_, err := newQueue[string](t, rdb, "q", cfg).EnqueueBatch(t.Context(), []string{payload}, opts...)
		return err
	}
	pool := func(cfg queue.WorkerConfig, bindings ...queue.Binding) error {
		_, err := queue.NewPool(cfg, bindings...)
		return err
	}
	h := newInbox[string]().handle
	q, once := newQueue[string](t, rdb, "q", queue.Config{}), newQueue[string](t, rdb, "once", queue.Config{AtMostOnce: true})
	f, _ := newFanout[string](t, rdb, queue.Config{})
	_, fanoutErr := queue.NewFanout[string](rdb, "{a}b", queue.Config{})
	_, groupErr := f.Group(t.Context(), "")
	_, fetchErr := once.Fetch(t.Context())
	_, _, cursorErr := q.Admin().Jobs(t.Context(), queue.Dead, "+", 0)
	_, _, stateErr := q.Admin().Jobs(t.Context(), "active", "", 0)

	for want, err := range map[string]error{
		"*redis.Ring":             open(ring, "q", queue.Config{}),
		"client is nil":           open((*redis.Client)(nil), "q", queue.Config{}),
		"queue's name is empty":   open(rdb, "", queue.Config{}),
		"closes no hash tag":      open(rdb, "a{}b", queue.Config{}),
		"MaxAttempts is -1":       open(rdb, "q", queue.Config{MaxAttempts: -1}),
		"Timeout is 30ns":         open(rdb, "q", queue.Config{Timeout: 30}),
		"RateLimit is NaN":        open(rdb, "q", queue.Config{RateLimit: math.NaN()}),
		"at index 0 is nil":       open(rdb, "q", queue.Config{Middleware: []redisbus.Middleware{nil}}),
		"runs a job once":         open(rdb, "q", queue.Config{AtMostOnce: true, MaxAttempts: 3}),
		"cannot keep a RateLimit": open(rdb, "q", queue.Config{AtMostOnce: true, RateLimit: 1}),
		"has a brace":             fanoutErr,
		"group's name is empty":   groupErr,
		"a Plain job has no":      send(queue.Config{Plain: true}, "", queue.Key("k")),
		"marks a header":          send(queue.Config{Plain: true}, "\x1erb1 "),
		"do not track jobs":       send(queue.Config{AtMostOnce: true}, "", queue.Delay(time.Second)),
		"cannot name a whole":     send(queue.Config{}, "", queue.ID("a")),
		"the ID is empty":         send(queue.Config{}, "", queue.ID("")),
		"the limit is 9999":       send(queue.Config{}, "", queue.At(time.Date(10000, 6, 1, 0, 0, 0, 0, time.UTC))),
		"AtMostOnce rules out":    fetchErr,
		"cannot be paused":        once.Admin().Pause(t.Context()),
		"is not a cursor":         cursorErr,
		"cannot list":             stateErr,
		"at least one binding":    pool(serial),
		"binding 0 is empty":      pool(serial, queue.Binding{}),
		"handler is nil":          pool(serial, q.Bind(nil)),
		"bound twice":             pool(serial, q.Bind(h), q.Bind(h)),
		"Weight is 0":             pool(serial, q.Bind(h, queue.Weight(0))),
		"takes no Weight":         pool(queue.WorkerConfig{Strict: true}, q.Bind(h, queue.Weight(2))),
		"cannot share a pool":     pool(serial, q.Bind(h), once.Bind(h)),
		"Concurrency is -1":       pool(queue.WorkerConfig{Concurrency: -1}, q.Bind(h)),
		"must be at least 100ms":  pool(queue.WorkerConfig{Lease: 30}, q.Bind(h)),
		`"q": the ID is empty`:    q.Admin().DeleteDead(t.Context(), ""),
	} {
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, counts{}, countsOf(t, q))
}

func TestSendingMiddlewareMayTryAgain(t *testing.T) {
	each(t, func(t *testing.T, rdb *redis.Client) {
		makeRoom := func(ctx context.Context, _ *redisbus.Meta, next func(context.Context) error) error {
			if err := next(ctx); !errors.Is(err, queue.ErrFull) {
				return err
			}
			require.NoError(t, rdb.RPop(ctx, "q").Err())
			return next(ctx)
		}
		q := newQueue[int](t, rdb, "q", queue.Config{MaxLen: 2, Middleware: []redisbus.Middleware{makeRoom}})
		fill(t, q, 3)
		require.Equal(t, []int{1, 2}, collect(t, q, serial).payloads(t, 2))
	})
}
