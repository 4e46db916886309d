package queue_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(childEnv); addr != "" {
		runChild(addr)
		return
	}
	redistest.Main(m)
}

// shortLease is long enough for a busy machine to keep.
const shortLease = 2 * time.Second

type order struct {
	ID   int    `json:"id"`
	Item string `json:"item"`
}

// quiet silences a config that names no logger, and makes retries quick.
func quiet(cfg queue.Config) queue.Config {
	if cfg.Logger == nil {
		cfg.Logger = zap.NewNop()
	}
	if cfg.Backoff == nil && !cfg.AtMostOnce {
		cfg.Backoff = func(int) time.Duration { return time.Millisecond }
	}
	return cfg
}

func newQueue[T any](t *testing.T, rdb redis.UniversalClient, name string, cfg queue.Config) *queue.Queue[T] {
	t.Helper()
	q, err := queue.New[T](rdb, name, quiet(cfg))
	require.NoError(t, err)
	return q
}

func newFanout[T any](t *testing.T, rdb redis.UniversalClient, cfg queue.Config, groups ...string) (*queue.Fanout[T], []*queue.Queue[T]) {
	t.Helper()
	f, err := queue.NewFanout[T](rdb, "paid", quiet(cfg))
	require.NoError(t, err)
	queues := make([]*queue.Queue[T], len(groups))
	for i, name := range groups {
		queues[i], err = f.Group(t.Context(), name)
		require.NoError(t, err)
	}
	return f, queues
}

func enqueue[T any](t *testing.T, q *queue.Queue[T], v T, opts ...queue.Option) string {
	t.Helper()
	id, err := q.Enqueue(redistest.Context(t), v, opts...)
	require.NoError(t, err)
	return id
}

// fill enqueues the numbers from 0 up to n.
func fill(t *testing.T, q *queue.Queue[int], n int, opts ...queue.Option) {
	t.Helper()
	_, err := q.EnqueueBatch(redistest.Context(t), upTo(n), opts...)
	require.NoError(t, err)
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// run runs a pool until stop is called or the test ends.
func run(t *testing.T, cfg queue.WorkerConfig, bindings ...queue.Binding) (pool *queue.Pool, stop func()) {
	t.Helper()
	pool, err := queue.NewPool(cfg, bindings...)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- pool.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, redistest.Receive(t, result))
	})
	t.Cleanup(stop)
	return pool, stop
}

func work[T any](t *testing.T, q *queue.Queue[T], cfg queue.WorkerConfig, h redisbus.Handler[T]) (stop func()) {
	t.Helper()
	_, stop = run(t, cfg, q.Bind(h))
	return stop
}

// inbox is a handler that passes on what it gets.
type inbox[T any] chan *redisbus.Message[T]

func newInbox[T any]() inbox[T] { return make(inbox[T], 1<<15) }

func (in inbox[T]) handle(_ context.Context, m *redisbus.Message[T]) error {
	in <- m
	return nil
}

// answering is a handler that passes on what it gets, and returns err.
func (in inbox[T]) answering(err error) redisbus.Handler[T] {
	return func(_ context.Context, m *redisbus.Message[T]) error {
		in <- m
		return err
	}
}

// holding is a handler that passes on what it gets, and then waits for release,
// the end of its context or the end of the test.
func (in inbox[T]) holding(t *testing.T, release <-chan struct{}) redisbus.Handler[T] {
	t.Helper()
	return func(ctx context.Context, m *redisbus.Message[T]) error {
		in <- m
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-t.Context().Done():
			return nil
		}
	}
}

func (in inbox[T]) next(t *testing.T) *redisbus.Message[T] {
	t.Helper()
	return redistest.Receive(t, in)
}

// until skips messages up to the first that matches.
func (in inbox[T]) until(t *testing.T, match func(*redisbus.Message[T]) bool) *redisbus.Message[T] {
	t.Helper()
	for {
		if m := in.next(t); match(m) {
			return m
		}
	}
}

func (in inbox[T]) payloads(t *testing.T, n int) []T {
	t.Helper()
	payloads := make([]T, n)
	for i := range payloads {
		payloads[i] = in.next(t).Payload
	}
	return payloads
}

// collect starts a worker that acknowledges every job.
func collect[T any](t *testing.T, q *queue.Queue[T], cfg queue.WorkerConfig) inbox[T] {
	t.Helper()
	in := newInbox[T]()
	work(t, q, cfg, in.handle)
	return in
}

var serial = queue.WorkerConfig{Concurrency: 1}

// counts is the part of Stats that says where jobs are.
type counts struct{ ready, active, scheduled, dead int64 }

type statser interface {
	Stats(context.Context) (queue.Stats, error)
}

func stats(t *testing.T, q statser) queue.Stats {
	t.Helper()
	s, err := q.Stats(redistest.Context(t))
	require.NoError(t, err)
	return s
}

func countsOf(t *testing.T, q statser) counts {
	t.Helper()
	s := stats(t, q)
	return counts{s.Ready, s.Active, s.Scheduled, s.Dead}
}

func awaitCounts(t *testing.T, q statser, want counts) {
	t.Helper()
	redistest.Eventually(t, fmt.Sprintf("the counts to be %+v", want), func() bool { return countsOf(t, q) == want })
}

func list(t *testing.T, admin *queue.Admin, state queue.State) (all []queue.JobInfo) {
	t.Helper()
	for cursor := ""; ; {
		jobs, next, err := admin.Jobs(t.Context(), state, cursor, 0)
		require.NoError(t, err)
		if all, cursor = append(all, jobs...), next; cursor == "" {
			return all
		}
	}
}

func awaitBlocked(t *testing.T, rdb *redis.Client, n int) {
	t.Helper()
	redistest.Eventually(t, fmt.Sprintf("%d blocked clients", n), func() bool {
		return rdb.InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == fmt.Sprint(n)
	})
}

// requireTidy checks that Redis holds nothing but fixed records and
// deduplication entries that will expire.
func requireTidy(t *testing.T, rdb *redis.Client) {
	t.Helper()
	for _, key := range rdb.Keys(t.Context(), "*").Val() {
		switch {
		case key == "redisbus:queues" || key == "redisbus:fanouts":
		case strings.HasSuffix(key, ":meta") || strings.HasSuffix(key, ":fanout:groups"):
		case strings.Contains(key, ":id:") || strings.Contains(key, ":receipt:"):
			require.NotEqual(t, time.Duration(-1), rdb.PTTL(t.Context(), key).Val(), "%s has no TTL", key)
		default:
			require.Fail(t, "a key was left behind", key)
		}
	}
}

// keyOf names one of a queue's keys, as the manual gives them.
func keyOf(name, kind string) string {
	tag := name
	if rest, ok := strings.CutPrefix(name, "{"); ok {
		tag, _, _ = strings.Cut(rest, "}")
	}
	return fmt.Sprintf("redisbus:{%s}:%d:%s:%s", tag, len(name), name, kind)
}

// each runs a behaviour on miniredis and on real Redis.
func each(t *testing.T, test func(t *testing.T, rdb *redis.Client)) {
	t.Helper()
	t.Parallel()
	redistest.Each(t, test)
}

// realServer starts a real server for a parallel test.
func realServer(t *testing.T, args ...string) (*redistest.Server, *redis.Client) {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t, args...)
	return server, server.Client()
}
