// Package busotel adds OpenTelemetry traces and metrics to queues, fan-outs
// and pub/sub, named by the messaging semantic conventions.
//
// Make one [Telemetry], and pass each config through the method of its name.
// A trace then runs from the sender through every attempt and every group.
package busotel

import (
	"cmp"
	"context"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

const scope = "github.com/redisbus/redisbus/busotel"

// Config describes a [Telemetry]. Its zero value works.
type Config struct {
	// TracerProvider makes the spans. The default is the global one.
	TracerProvider trace.TracerProvider
	// MeterProvider makes the metrics. The default is the global one.
	MeterProvider metric.MeterProvider
	// Propagator carries the trace in a message's headers. The default is W3C
	// trace context and baggage.
	Propagator propagation.TextMapPropagator
	// Template returns what stands for a dynamic channel or queue name in metrics
	// and span names, such as "user:{id}", or "" to keep the name. By default a
	// message that matched a pattern goes by that pattern, and others by name.
	Template func(name string) string
	// MaxNames is how many queues, and how many channels, get series of their
	// own. Later ones share the template "_OTHER". The default is 100.
	MaxNames uint
}

// Telemetry instruments configs. It is safe for concurrent use. Share one, since
// each counts its own MaxNames.
type Telemetry struct {
	tracer           trace.Tracer
	propagator       propagation.TextMapPropagator
	queues, channels *destinations
	instruments
}

// New returns a Telemetry. Its failures, now and later, go to [otel.Handle] and
// never to the code that sends or handles a message.
func New(cfg Config) *Telemetry {
	if cfg.Propagator == nil {
		cfg.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	tracers, meters := cmp.Or(cfg.TracerProvider, otel.GetTracerProvider()), cmp.Or(cfg.MeterProvider, otel.GetMeterProvider())
	limit := cmp.Or(cfg.MaxNames, 100)
	return &Telemetry{
		tracer:      tracers.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		propagator:  cfg.Propagator,
		queues:      &destinations{limit: limit, template: cfg.Template, split: splitGroup},
		channels:    &destinations{limit: limit, template: cfg.Template, split: noGroup},
		instruments: newInstruments(meters.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))),
	}
}

// Queue returns cfg with the sends of a queue or a fan-out instrumented.
func (t *Telemetry) Queue(cfg queue.Config) queue.Config {
	cfg.Middleware = outermost(t.sending(t.queues), cfg.Middleware)
	return cfg
}

// Worker returns cfg with its handlers instrumented and its dead letters
// counted, those that never reached a handler included. cfg.OnDead still runs.
func (t *Telemetry) Worker(cfg queue.WorkerConfig) queue.WorkerConfig {
	cfg.Middleware = outermost(t.processing(t.queues), cfg.Middleware)
	onDead := cfg.OnDead
	cfg.OnDead = func(ctx context.Context, job queue.JobInfo) {
		t.dead.Add(ctx, 1, t.queues.of(job.Queue, "").process.labels)
		if onDead != nil {
			onDead(ctx, job)
		}
	}
	return cfg
}

// Publisher returns cfg with its sends instrumented. The trace reaches
// listeners only if cfg.Headers is set, which changes what other clients read.
func (t *Telemetry) Publisher(cfg pubsub.PublisherConfig) pubsub.PublisherConfig {
	cfg.Middleware = outermost(t.sending(t.channels), cfg.Middleware)
	return cfg
}

// Container returns cfg with its listeners instrumented.
func (t *Telemetry) Container(cfg pubsub.ContainerConfig) pubsub.ContainerConfig {
	cfg.Middleware = outermost(t.processing(t.channels), cfg.Middleware)
	return cfg
}

// outermost puts the rest of the middleware inside the span.
func outermost(first redisbus.Middleware, rest []redisbus.Middleware) []redisbus.Middleware {
	return slices.Concat([]redisbus.Middleware{first}, rest)
}
