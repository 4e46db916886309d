package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/store"
	"github.com/redisbus/redisbus/internal/worker"
)

const minLease = 100 * time.Millisecond

// WorkerConfig is how one process handles jobs.
type WorkerConfig struct {
	// Concurrency is how many handlers run at once. The default is 16.
	Concurrency int
	// Strict serves a Pool's queues in the order bound: a later one only while
	// the earlier ones are empty, so it can starve. The default is by [Weight].
	Strict bool
	// Grace is how long running handlers may go on once the worker's context
	// has ended. The default is 20 s.
	Grace time.Duration
	// Lease is how long the worker may be out of touch before its jobs go to
	// another. It does not limit how long a job runs. The default is 10 s, and
	// the least 100 ms.
	Lease time.Duration
	// Middleware wraps each handler call. The default is none.
	Middleware []redisbus.Middleware
	// OnDead, if set, is called once Redis has a new dead letter. It runs in
	// place of a handler, so perhaps concurrently.
	OnDead func(context.Context, JobInfo)
	// Logger receives warnings and errors. The default is the first queue's.
	Logger *zap.Logger
}

func (c *WorkerConfig) validate() error {
	if c.Lease != 0 && c.Lease < minLease {
		return fmt.Errorf("the Lease is %v, and must be at least %v", c.Lease, minLease)
	}
	return errors.Join(notNegative("Concurrency", c.Concurrency), notNegative("Grace", c.Grace), noNilMiddleware(c.Middleware))
}

func (c *WorkerConfig) engine(first *store.Store) worker.Config {
	cfg := worker.Config{
		Concurrency: cmp.Or(c.Concurrency, 16),
		Strict:      c.Strict,
		Grace:       cmp.Or(c.Grace, 20*time.Second),
		Lease:       cmp.Or(c.Lease, 10*time.Second),
		Log:         cmp.Or(c.Logger, first.Log),
	}
	if onDead := c.OnDead; onDead != nil {
		cfg.OnDead = func(ctx context.Context, queue string, job *worker.Job, reason error) {
			job.Error = fmt.Sprint(reason)
			onDead(ctx, infoOf(queue, &job.Header, job.Payload, time.Now()))
		}
	}
	return cfg
}

// Binding is a queue with its handler, ready to join a [Pool].
type Binding struct {
	queue      worker.Queue
	handler    func([]redisbus.Middleware) func(context.Context, *worker.Job) error
	atMostOnce bool
	err        error
}

// BindOption sets a queue's place in a [Pool].
type BindOption struct {
	apply func(*Binding)
}

// Weight is the queue's share of the jobs taken while several queues have some.
// The default is 1.
func Weight(n int) BindOption {
	return BindOption{func(b *Binding) { b.queue.Weight = b.positive("Weight", n) }}
}

// MaxConcurrency is the most of the pool's handlers that the queue may occupy.
// The default is all.
func MaxConcurrency(n int) BindOption {
	return BindOption{func(b *Binding) { b.queue.Limit = b.positive("MaxConcurrency", n) }}
}

func (b *Binding) positive(option string, n int) int {
	if n < 1 {
		b.err = fmt.Errorf("%s is %d, and must be at least 1", option, n)
	}
	return n
}

// Bind pairs the queue with a handler, for [NewPool].
func (q *Queue[T]) Bind(h redisbus.Handler[T], opts ...BindOption) Binding {
	b := Binding{atMostOnce: q.s.cfg.AtMostOnce, queue: worker.Queue{
		Store: q.s.store, MaxAttempts: q.s.cfg.MaxAttempts, Backoff: q.s.cfg.Backoff, Timeout: q.s.cfg.Timeout,
		RateLimit: q.s.cfg.RateLimit, MaxDead: q.s.cfg.MaxDead,
	}}
	b.handler = func(chain []redisbus.Middleware) func(context.Context, *worker.Job) error {
		return func(ctx context.Context, job *worker.Job) error {
			m := &redisbus.Message[T]{Meta: job.Meta(q.s.store.Name)}
			if err := q.s.codec.Decode(job.Payload, &m.Payload); err != nil {
				return Permanent(err)
			}
			return invoke.Handle(ctx, chain, h, m)
		}
	}
	if h == nil {
		b.err = errors.New("the handler is nil")
	}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&b)
		}
	}
	return b
}

// Pool shares one set of handler goroutines among queues, whatever their
// payload types.
type Pool struct {
	cfg        worker.Config
	queues     []*worker.Queue
	atMostOnce bool
	running    atomic.Pointer[engine]
}

type engine interface {
	Run(context.Context) error
	Health() error
}

// NewPool returns a Pool that serves the bindings when run.
func NewPool(cfg WorkerConfig, bindings ...Binding) (*Pool, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if len(bindings) == 0 {
		return nil, errors.New("a pool needs at least one binding")
	}
	p := &Pool{atMostOnce: bindings[0].atMostOnce}
	for i, b := range bindings {
		if b.handler == nil {
			return nil, fmt.Errorf("binding %d is empty: get it from Queue.Bind", i)
		}
		if err := p.check(b, cfg.Strict, len(bindings)); err != nil {
			return nil, b.queue.Store.Wrap(err)
		}
		b.queue.Handle = b.handler(slices.Clone(cfg.Middleware))
		b.queue.Weight = cmp.Or(b.queue.Weight, 1)
		p.queues = append(p.queues, &b.queue)
	}
	p.cfg = cfg.engine(p.queues[0].Store)
	return p, nil
}

func (p *Pool) check(b Binding, strict bool, total int) error {
	s := b.queue.Store
	switch {
	case b.err != nil:
		return b.err
	case b.atMostOnce && total > 1:
		return errors.New("an AtMostOnce queue cannot share a pool, since BRPOP takes a job whether or not a handler is free")
	case strict && b.queue.Weight != 0:
		return errors.New("a Strict pool goes by the order of its bindings, and takes no Weight")
	case slices.ContainsFunc(p.queues, func(q *worker.Queue) bool { return q.Store.Name == s.Name && q.Store.Topology == s.Topology }):
		return errors.New("it is bound twice")
	}
	return nil
}

// Run handles jobs until ctx ends. It then stops claiming, lets handlers finish
// for the grace period, cancels the rest and gives their jobs back without
// spending an attempt, and returns nil. Handlers' contexts carry ctx's values.
//
// Run outwaits outages and failovers. It returns an error only if retrying
// cannot help, as when an ACL forbids a command or the client is closed. It uses connections of its
// own, outside the client's pool.
func (p *Pool) Run(ctx context.Context) error {
	pool := worker.New(p.cfg, p.queues...)
	var e engine = pool
	if p.atMostOnce {
		e = &worker.PopPool{Config: p.cfg, Queue: p.queues[0]}
	}
	if !p.running.CompareAndSwap(nil, &e) {
		return errors.New("the pool is running already")
	}
	defer p.running.Store(nil)
	err := e.Run(ctx)
	if unsettled := pool.Unsettled(); errors.Is(unsettled, worker.ErrUnsettled) {
		p.cfg.Log.Error("worker stopped before Redis had all its results", zap.Error(unsettled))
	}
	return err
}

// Health returns nil while the pool runs, reaches all its queues and finds its
// groups registered, and otherwise the reason. It does no I/O, so it suits a
// readiness probe.
func (p *Pool) Health() error {
	if e := p.running.Load(); e != nil {
		return (*e).Health()
	}
	return errors.New("the pool is not running")
}
