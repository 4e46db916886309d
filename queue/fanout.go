package queue

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/store"
)

// Fanout gives each event to every one of its groups. A group is a [Queue]: the
// replicas of one service share its jobs, it keeps them while that service is
// down, and its retries and dead letters are its own. A Fanout is safe for
// concurrent use and needs no closing.
type Fanout[T any] struct {
	s sender[T]
}

// NewFanout returns the named fan-out. Its groups get the same cfg.
func NewFanout[T any](rdb redis.UniversalClient, name string, cfg Config) (*Fanout[T], error) {
	s, err := cfg.open(rdb, store.Server.Fanout, name)
	if err != nil {
		return nil, err
	}
	return &Fanout[T]{newSender[T](s, cfg.withDefaults(), true)}, nil
}

// Group registers a group durably, if it is new, and returns its queue. The
// group gets every event published from then on, so a publisher may call this
// to keep events for a service that has yet to start. It waits up to 30 s for
// a Redis that is down.
func (f *Fanout[T]) Group(ctx context.Context, name string) (*Queue[T], error) {
	group, err := f.s.store.AddGroup(ctx, name)
	if err != nil {
		return nil, f.s.store.Wrap(err)
	}
	return &Queue[T]{newSender[T](group, f.s.cfg, false)}, nil
}

// Groups returns the names of the groups, sorted.
func (f *Fanout[T]) Groups(ctx context.Context) ([]string, error) {
	names, err := f.s.store.Groups(ctx)
	return names, f.s.store.Wrap(err)
}

// RemoveGroup stops a group from getting events, and deletes its queue as
// [Admin.Delete] does.
func (f *Fanout[T]) RemoveGroup(ctx context.Context, name string) error {
	return f.s.store.Wrap(f.s.store.RemoveGroup(ctx, name))
}

// Publish adds the event to every group or to none, under one ID. With no group
// it returns [ErrNoGroups]. Otherwise it is like [Queue.Enqueue].
func (f *Fanout[T]) Publish(ctx context.Context, v T, opts ...Option) (id string, err error) {
	return f.s.sendOne(ctx, v, opts)
}

// PublishBatch publishes events in order, as [Queue.EnqueueBatch] adds jobs.
func (f *Fanout[T]) PublishBatch(ctx context.Context, vs []T, opts ...Option) (ids []string, err error) {
	return f.s.sendBatch(ctx, vs, opts)
}

// PublishJobs is [Fanout.PublishBatch] with options for each event.
func (f *Fanout[T]) PublishJobs(ctx context.Context, jobs []Job[T]) (ids []string, err error) {
	return f.s.sendJobs(ctx, jobs)
}

// Cancel removes a delayed event from every group, unless one of them has
// already started it, and frees its ID.
func (f *Fanout[T]) Cancel(ctx context.Context, id string) (CancelResult, error) {
	return f.s.cancel(ctx, id)
}
