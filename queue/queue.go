package queue

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/store"
)

// Queue is a list of jobs with payloads of type T, each for one worker. It is
// safe for concurrent use and needs no closing. Share one: concurrent senders
// then share round trips.
type Queue[T any] struct {
	s sender[T]
}

// New returns the queue whose ready list is the Redis key name.
func New[T any](rdb redis.UniversalClient, name string, cfg Config) (*Queue[T], error) {
	s, err := cfg.open(rdb, store.Server.Queue, name)
	if err != nil {
		return nil, err
	}
	return &Queue[T]{newSender[T](s, cfg.withDefaults(), false)}, nil
}

// Name returns the queue's name. A fan-out's group is named "{fanout}:group".
func (q *Queue[T]) Name() string { return q.s.store.Name }

// Enqueue adds a job, and returns its ID once Redis and its replicas have it.
// It rides out a failover or an outage for up to 30 s, if ctx allows. When it
// cannot tell whether the job was added, it returns the ID and
// [redisbus.ErrOutcomeUnknown]; see [ID] for how to repeat it safely.
func (q *Queue[T]) Enqueue(ctx context.Context, v T, opts ...Option) (id string, err error) {
	return q.s.sendOne(ctx, v, opts)
}

// EnqueueBatch adds jobs in order, all with the same options. It is not atomic:
// a [redisbus.BatchError] says which failed, and the others were added.
func (q *Queue[T]) EnqueueBatch(ctx context.Context, vs []T, opts ...Option) (ids []string, err error) {
	return q.s.sendBatch(ctx, vs, opts)
}

// EnqueueJobs is [Queue.EnqueueBatch] with options for each job.
func (q *Queue[T]) EnqueueJobs(ctx context.Context, jobs []Job[T]) (ids []string, err error) {
	return q.s.sendJobs(ctx, jobs)
}

// Cancel removes a job that still waits for its [Delay] or [At], and frees its
// ID. For an event of a fan-out, use [Fanout.Cancel].
func (q *Queue[T]) Cancel(ctx context.Context, id string) (CancelResult, error) {
	return q.s.cancel(ctx, id)
}

// Work handles jobs until ctx ends. It is [Pool.Run] on a Pool with this queue
// alone; make the Pool yourself if you need [Pool.Health].
func (q *Queue[T]) Work(ctx context.Context, h redisbus.Handler[T], cfg WorkerConfig) error {
	pool, err := NewPool(cfg, q.Bind(h))
	if err != nil {
		return err
	}
	return pool.Run(ctx)
}

// Stats counts the queue's jobs at one instant, as [Admin.Stats] does.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	return q.Admin().Stats(ctx)
}

// Admin returns the means to inspect and repair the queue.
func (q *Queue[T]) Admin() *Admin { return &Admin{q.s.store, q.s.cfg.AtMostOnce} }
