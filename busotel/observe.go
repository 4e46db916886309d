package busotel

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

const (
	stateKey = attribute.Key("redisbus.job.state")

	// statsTimeout keeps a collection within a scrape's time while Redis is down.
	statsTimeout = 2 * time.Second
)

// Queue is a *[queue.Queue] of any payload type.
type Queue interface {
	Name() string
	Stats(context.Context) (queue.Stats, error)
}

// ObserveQueues reports the queues' depth by state, oldest job's age and
// workers at every collection, until stop is called. A queue that does not
// answer within 2 s is left out of that collection.
func (t *Telemetry) ObserveQueues(queues ...Queue) (stop func()) {
	return t.register(func(ctx context.Context, o metric.Observer) {
		ctx, cancel := context.WithTimeout(ctx, statsTimeout)
		defer cancel()
		stats, errs := make([]queue.Stats, len(queues)), make([]error, len(queues))
		var reads sync.WaitGroup
		for i, q := range queues {
			reads.Go(func() { stats[i], errs[i] = q.Stats(ctx) })
		}
		reads.Wait()
		for i, q := range queues {
			if errs[i] != nil {
				otel.Handle(fmt.Errorf("busotel: observe %w", errs[i]))
				continue
			}
			t.observeQueue(o, q.Name(), stats[i])
		}
	}, t.jobs, t.oldest, t.workers)
}

func (t *Telemetry) observeQueue(o metric.Observer, name string, stats queue.Stats) {
	var p place
	p.name, p.group = splitGroup(name)
	labels := metric.WithAttributes(p.attributes()...)
	for state, n := range map[string]int64{"ready": stats.Ready, "active": stats.Active, "scheduled": stats.Scheduled, "dead": stats.Dead} {
		o.ObserveInt64(t.jobs, n, labels, metric.WithAttributes(stateKey.String(state)))
	}
	o.ObserveFloat64(t.oldest, stats.OldestAge.Seconds(), labels)
	o.ObserveInt64(t.workers, int64(stats.Workers), labels)
}

// ObserveContainer reports c's reconnects, gaps, drops and buffered messages at
// every collection, until stop is called. name tells it from other containers.
func (t *Telemetry) ObserveContainer(name string, c *pubsub.Container) (stop func()) {
	labels := metric.WithAttributes(system, semconv.MessagingClientID(text(name)))
	return t.register(func(_ context.Context, o metric.Observer) {
		stats := c.Stats()
		o.ObserveInt64(t.reconnects, int64(stats.Reconnects), labels)
		o.ObserveInt64(t.gaps, int64(stats.Gaps), labels)
		o.ObserveInt64(t.dropped, int64(stats.Dropped), labels)
		o.ObserveInt64(t.buffered, int64(stats.Buffered), labels)
	}, t.reconnects, t.gaps, t.dropped, t.buffered)
}

// register never fails a collection: a periodic reader would then export none
// of the process's metrics.
func (t *Telemetry) register(observe func(context.Context, metric.Observer), observed ...metric.Observable) (stop func()) {
	registration := reported(t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		observe(ctx, o)
		return nil
	}, observed...))
	return func() { reported(registration, registration.Unregister()) }
}
