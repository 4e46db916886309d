package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/store"
	"github.com/redisbus/redisbus/internal/topology"
)

// PopPool is the classic BRPOP pool: each consumer blocks on a connection of
// its own, and a job is gone from Redis before it runs.
type PopPool struct {
	Config
	Queue *Queue

	session *store.Session
	links   *topology.Links
	trouble atomic.Pointer[error]
}

// Run works until ctx ends or an error comes that retrying cannot cure.
func (p *PopPool) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	jobs, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(ErrShutdown)
	pops, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()

	p.links = p.openLinks(p.Queue.Store.Topology, p.Concurrency+1)
	defer p.links.Close()
	p.session = p.Queue.Store.NewSession(p.links, store.Terms{MaxDead: p.Queue.MaxDead})
	if err := p.session.Announce(ctx, true); errors.Is(err, redis.ErrClosed) {
		return p.session.Wrap(err)
	}

	var (
		consumers sync.WaitGroup
		fatal     atomic.Pointer[error]
	)
	for range p.Concurrency {
		consumers.Go(func() {
			if err := p.consume(ctx, pops, jobs); err != nil {
				fatal.CompareAndSwap(nil, &err)
				fail(err)
			}
		})
	}
	<-ctx.Done()

	// Should the tokens not arrive, hanging up ends the waits, and they expire.
	defer time.AfterFunc(2*idleLeaveWait, hangUp).Stop()
	p.briefly(ctx, func(ctx context.Context) { _ = p.session.Unblock(ctx, p.Concurrency) })
	p.drain(&consumers, abort)
	p.briefly(ctx, func(ctx context.Context) { _ = p.session.ClearUnblock(ctx) })
	if err := fatal.Load(); err != nil {
		return *err
	}
	return nil
}

func (p *PopPool) briefly(ctx context.Context, fn func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), idleLeaveWait)
	defer cancel()
	fn(ctx)
}

// Health returns nil unless the latest BRPOP failed.
func (p *PopPool) Health() error {
	if err := p.trouble.Load(); err != nil {
		return p.Queue.Store.Wrap(*err)
	}
	return nil
}

func (p *PopPool) consume(ctx, pops, jobs context.Context) error {
	for failures := 0; ctx.Err() == nil; {
		element, ok, err := p.session.Pop(pops, p.links)
		switch {
		case ok:
			failures = 0
			p.process(jobs, element)
		case err == nil || ctx.Err() != nil:
		case !mayPass(err):
			return p.Queue.Store.Wrap(err)
		default:
			failures++
			p.trouble.Store(&err)
			p.Log.Warn("worker cannot use Redis, and will try again", zap.String("queue", p.session.Name), zap.Error(err))
			backoff.Sleep(ctx, backoff.Reconnect(failures))
			p.trouble.Store(nil) // a BRPOP that works may block for long before it says so
		}
	}
	return nil
}

// process runs a job once. A failure becomes a dead letter if Redis is there to
// take it.
func (p *PopPool) process(ctx context.Context, element string) {
	var (
		job Job
		err error
	)
	job.Payload, err = envelope.Parse(element, &job.Header)
	job.ID = cmp.Or(job.ID, envelope.NewID())
	o := outcome{verdict: store.Reject, reason: err}
	if err == nil {
		o = p.Queue.run(ctx, &job)
	}
	switch o.verdict {
	case store.Done:
		return
	case store.Interrupt:
		o = outcome{verdict: store.Fail, reason: ErrShutdown}
	}
	if err := p.session.Conclude(context.WithoutCancel(ctx), element, job.ID, o.verdict, o.reason); err != nil {
		p.Log.Error("job's end could not be recorded", zap.String("queue", p.session.Name), zap.String("id", job.ID), zap.NamedError("reason", o.reason), zap.Error(err))
	} else if o.reason != nil {
		p.report(ctx, p.Queue, &job, o)
	}
}
