package queue

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync/atomic"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/worker"
)

// Delivery is a job taken by hand. Its lease is renewed until [Delivery.Done].
// One that is dropped without Done goes back once it is garbage collected.
type Delivery[T any] struct {
	redisbus.Message[T]
	*handle
}

// handle is reachable only through a Delivery and its copies.
type handle struct{ *fetch }

// fetch is a worker that lives for one job.
type fetch struct {
	pool    *worker.Pool
	job     context.Context
	result  chan error
	settled atomic.Bool
	ended   chan struct{}
	err     error // of the pool's run; set before ended is closed
}

// Fetch waits for a job, and holds it under a lease until [Delivery.Done].
// ctx bounds only the wait. Jobs that cannot be decoded are dead-lettered on
// the way. To handle many jobs, [Queue.Work] is much faster.
func (q *Queue[T]) Fetch(ctx context.Context) (*Delivery[T], error) {
	if q.s.cfg.AtMostOnce {
		return nil, q.s.store.Wrap(errors.New("Fetch holds a job under a lease, which AtMostOnce rules out"))
	}
	if err := ctx.Err(); err != nil {
		return nil, q.s.store.Wrap(err)
	}
	claiming, stopClaiming := context.WithCancel(context.WithoutCancel(ctx))
	defer stopClaiming()

	f := &fetch{result: make(chan error, 1), ended: make(chan struct{})}
	fetched := make(chan *redisbus.Message[T])
	pool, err := NewPool(WorkerConfig{Concurrency: 1, Grace: math.MaxInt64}, q.Bind(func(job context.Context, m *redisbus.Message[T]) error {
		stopClaiming()
		f.job = job
		select {
		case fetched <- m:
		case <-ctx.Done():
			return worker.ErrDeclined
		}
		select {
		case err := <-f.result:
			return err
		case <-job.Done():
			if !f.settled.CompareAndSwap(false, true) {
				return <-f.result
			}
			return context.Cause(job)
		}
	}))
	if err != nil {
		return nil, err
	}
	pool.cfg.Borrow = true
	f.pool = worker.New(pool.cfg, pool.queues...)
	go func() {
		defer close(f.ended)
		f.err = f.pool.Run(claiming)
	}()

	select {
	case m := <-fetched:
		d := &Delivery[T]{*m, &handle{f}}
		runtime.AddCleanup(d.handle, func(f *fetch) { f.settle(worker.ErrDeclined) }, f)
		return d, nil
	case <-f.ended:
		return nil, f.err
	case <-ctx.Done():
		return nil, q.s.store.Wrap(ctx.Err())
	}
}

func (f *fetch) settle(err error) bool {
	first := f.settled.CompareAndSwap(false, true)
	if first {
		f.result <- err
	}
	return first
}

// Context ends when the job is no longer the caller's: once it is settled, its
// lease is lost or Config.Timeout has passed.
func (d *Delivery[T]) Context() context.Context { return d.job }

// Done settles the job as if a handler had returned err, and waits until Redis
// has the result. It fails with [ErrLeaseLost] or [ErrTimeout] if it comes too
// late, and if the job is settled already.
func (d *Delivery[T]) Done(ctx context.Context, err error) error {
	defer runtime.KeepAlive(d.handle)
	if !d.settle(err) {
		if cause := context.Cause(d.job); errors.Is(cause, ErrLeaseLost) || errors.Is(cause, ErrTimeout) {
			return cause
		}
		return errors.New("the job is settled already")
	}
	select {
	case <-d.ended:
		return errors.Join(d.err, d.pool.Unsettled())
	case <-ctx.Done():
		return errors.Join(redisbus.ErrOutcomeUnknown, ctx.Err())
	}
}
