package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

const ourName = "redisbus"

var (
	ourQueue  = library{name: ourName, open: inFormat(format.queue)}
	ourFanout = library{name: ourName, open: inFormat(format.fanout)}
	ourPubSub = library{name: ourName, open: inFormat(format.pubsub)}
)

// inFormat opens a system for the load's own payload type.
func inFormat(open func(format, *env, load) system) func(*env, load) system {
	return func(e *env, l load) system { return open(l.format, e, l) }
}

func (f typed[T]) handler(handled func()) redisbus.Handler[T] {
	return func(_ context.Context, m *redisbus.Message[T]) error {
		f.verify(&m.Payload)
		handled()
		return nil
	}
}

// rotation picks the queue for each send in turn.
type rotation struct{ sends atomic.Int64 }

func (r *rotation) next(queues int) int {
	if queues == 1 {
		return 0
	}
	return int(r.sends.Add(1)) % queues
}

func queueName(i int) string { return fmt.Sprint("jobs", i) }

func (f typed[T]) queue(e *env, l load) system {
	rdb := e.client()
	queues := make([]*queue.Queue[T], l.queues)
	for i := range queues {
		queues[i] = must(queue.New[T](rdb, queueName(i), l.config))
	}
	var (
		turn     rotation
		numbered atomic.Int64
	)
	options := func() []queue.Option {
		if l.options == nil {
			return nil
		}
		return l.options(int(numbered.Add(1)))
	}
	return system{
		send: func(ctx context.Context) error {
			_, err := queues[turn.next(l.queues)].Enqueue(ctx, f.value, options()...)
			return err
		},
		sendBatch: func(n int) {
			jobs := make([]queue.Job[T], n)
			for i := range jobs {
				jobs[i] = queue.Job[T]{Payload: f.value, Options: options()}
			}
			must(queues[turn.next(l.queues)].EnqueueJobs(ctx, jobs))
		},
		consume: func(handled func()) func() { return f.work(l, handled, queues) },
		stored:  func() int64 { return storedIn(queues) },
	}
}

func (f typed[T]) fanout(e *env, l load) system {
	fanout := must(queue.NewFanout[T](e.client(), "events", l.config))
	groups := make([]*queue.Queue[T], l.copies)
	for i := range groups {
		groups[i] = must(fanout.Group(ctx, fmt.Sprint("group", i)))
	}
	return system{
		send: func(ctx context.Context) error {
			_, err := fanout.Publish(ctx, f.value)
			return err
		},
		consume: func(handled func()) func() { return f.work(l, handled, slices.Collect(slices.Chunk(groups, 1))...) },
		stored:  func() int64 { return storedIn(groups) },
	}
}

// work runs a pool for each set of queues.
func (f typed[T]) work(l load, handled func(), pools ...[]*queue.Queue[T]) (stop func()) {
	return background(len(pools), func(ctx context.Context, i int) {
		var bindings []queue.Binding
		for _, q := range pools[i] {
			bindings = append(bindings, q.Bind(f.handler(handled)))
		}
		check(must(queue.NewPool(queue.WorkerConfig{Concurrency: l.handlers, Middleware: l.middleware}, bindings...)).Run(ctx))
	})
}

func storedIn[T any](queues []*queue.Queue[T]) (n int64) {
	for _, q := range queues {
		s := must(q.Stats(ctx))
		n += s.Ready + s.Active + s.Scheduled + s.Dead
	}
	return n
}

func (f typed[T]) pubsub(e *env, l load) system {
	rdb := e.client()
	publisher := must(pubsub.NewPublisher[T](rdb, pubsub.PublisherConfig{}))
	values := slices.Repeat([]T{f.value}, batchSize)
	return system{
		send: func(ctx context.Context) error {
			_, err := publisher.Publish(ctx, e.channel, f.value)
			return err
		},
		sendBatch: func(n int) { check(publisher.PublishBatch(ctx, e.channel, values[:n])) },
		consume: func(handled func()) func() {
			container := must(pubsub.NewContainer(rdb, pubsub.ContainerConfig{}))
			for range l.copies {
				must(container.Subscribe(ctx, pubsub.Channels(e.channel), pubsub.Adapt(f.handler(handled))))
			}
			return func() { check(container.Close(ctx)) }
		},
	}
}
