package queue

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/store"
)

// Admin inspects and repairs one queue or group without knowing its payload
// type. Long operations go in small steps, so they never hold Redis up, and one
// that is cut short can be repeated.
type Admin struct {
	store      *store.Store
	atMostOnce bool // as far as is known
}

// NewAdmin returns the Admin of a queue. A fan-out's group is named
// "{fanout}:group". Any name will do, and one that is not in use is an empty
// queue: [Names] lists those that are.
func NewAdmin(rdb redis.UniversalClient, name string) (*Admin, error) {
	s, err := Config{}.open(rdb, store.Server.Queue, name)
	if err != nil {
		return nil, err
	}
	return &Admin{store: s}, nil
}

// Names returns the names of the queues in use, groups included, sorted. A list
// that only other clients have touched is not among them.
func Names(ctx context.Context, rdb redis.UniversalClient) ([]string, error) {
	return names(ctx, rdb, store.QueueRegistry)
}

// FanoutNames returns the names of the fan-outs that have groups, sorted.
func FanoutNames(ctx context.Context, rdb redis.UniversalClient) ([]string, error) {
	return names(ctx, rdb, store.FanoutRegistry)
}

func names(ctx context.Context, rdb redis.UniversalClient, registry string) ([]string, error) {
	server, err := serverOf(rdb, Config{})
	if err != nil {
		return nil, err
	}
	list, err := server.Names(ctx, registry)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", registry, err)
	}
	return list, nil
}

// Pause stops every worker from taking jobs, except those of an AtMostOnce
// queue. Jobs already taken finish, and new ones are still accepted.
func (a *Admin) Pause(ctx context.Context) error {
	if a.atMostOnce {
		return a.store.Wrap(errors.New("AtMostOnce workers take jobs with BRPOP, which cannot be paused"))
	}
	return a.store.Wrap(a.store.Pause(ctx))
}

// Resume undoes [Admin.Pause].
func (a *Admin) Resume(ctx context.Context) error {
	return a.store.Wrap(a.store.Resume(ctx))
}

// Redrive makes a dead letter ready again, with no attempts spent, behind the
// jobs that wait. It fails with [ErrNotFound].
func (a *Admin) Redrive(ctx context.Context, id string) error {
	return a.one(ctx, a.store.Redrive, id)
}

// RedriveAll redrives the dead letters that exist now, and says how many.
func (a *Admin) RedriveAll(ctx context.Context) (int64, error) {
	n, err := a.store.Redrive(ctx, "")
	return n, a.store.Wrap(err)
}

// DeleteDead deletes a dead letter. It fails with [ErrNotFound].
func (a *Admin) DeleteDead(ctx context.Context, id string) error {
	return a.one(ctx, a.store.DeleteDead, id)
}

// DeleteAllDead deletes the dead letters that exist now, and says how many.
func (a *Admin) DeleteAllDead(ctx context.Context) (int64, error) {
	n, err := a.store.DeleteDead(ctx, "")
	return n, a.store.Wrap(err)
}

func (a *Admin) one(ctx context.Context, action func(context.Context, string) (int64, error), id string) error {
	if id == "" { // which would mean all
		return a.store.Wrap(errors.New("the ID is empty"))
	}
	n, err := action(ctx, id)
	if err == nil && n == 0 {
		err = fmt.Errorf("%w: %q", ErrNotFound, id)
	}
	return a.store.Wrap(err)
}

// Purge deletes the ready and scheduled jobs, and says how many. Active jobs
// and dead letters stay.
func (a *Admin) Purge(ctx context.Context) (int64, error) {
	n, err := a.store.Purge(ctx)
	return n, a.store.Wrap(err)
}

// Delete removes the queue with its jobs and dead letters. Jobs that live
// workers hold still finish, and a queue that is used again comes back. For a
// group, use [Fanout.RemoveGroup], or it goes on getting events.
func (a *Admin) Delete(ctx context.Context) error {
	return a.store.Wrap(a.store.Delete(ctx))
}
