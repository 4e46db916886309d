package busotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/queue"
)

const (
	attemptKey  = attribute.Key("redisbus.message.attempt")
	orderingKey = attribute.Key("redisbus.message.key")
)

func (t *Telemetry) sending(d *destinations) redisbus.Middleware {
	return func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
		op, start := &d.of(m.Source, "").send, time.Now()
		ctx, span := t.tracer.Start(ctx, op.spanName, trace.WithSpanKind(trace.SpanKindProducer), d.spanAttributes(op, m))
		defer span.End()
		if m.Headers == nil {
			m.Headers = map[string]string{}
		}
		t.propagator.Inject(ctx, propagation.MapCarrier(m.Headers))

		err := next(ctx)
		labels := op.conclude(ctx, span, err)
		t.sent.Add(ctx, 1, labels)
		t.sendTime.Record(ctx, time.Since(start).Seconds(), labels)
		return err
	}
}

// processing makes each attempt a child of the send, and links it there as the
// conventions ask.
func (t *Telemetry) processing(d *destinations) redisbus.Middleware {
	return func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
		op, start := &d.of(m.Source, m.Pattern).process, time.Now()
		// A span around the whole worker must not adopt the messages that have no trace.
		ctx = t.propagator.Extract(trace.ContextWithSpan(ctx, nil), propagation.MapCarrier(m.Headers))
		ctx, span := t.tracer.Start(ctx, op.spanName, trace.WithSpanKind(trace.SpanKindConsumer), d.spanAttributes(op, m),
			trace.WithLinks(trace.LinkFromContext(ctx)))
		defer span.End()
		if m.Attempt == 1 && !m.SentAt.IsZero() {
			t.waitTime.Record(ctx, max(min(start.Sub(m.SentAt), start.Sub(m.DueAt)), 0).Seconds(), op.labels)
		}

		err := next(ctx)
		labels := op.conclude(ctx, span, err)
		t.consumed.Add(ctx, 1, labels)
		t.processTime.Record(ctx, time.Since(start).Seconds(), labels)
		return err
	}
}

// spanAttributes adds to op's attributes those that vary too much for a metric.
func (d *destinations) spanAttributes(op *operation, m *redisbus.Meta) trace.SpanStartOption {
	name, group := d.split(m.Source)
	attributes := append(make([]attribute.KeyValue, 0, len(op.attributes)+5), op.attributes...)
	attributes = appendText(attributes, semconv.MessagingDestinationNameKey, name)
	attributes = appendText(attributes, semconv.MessagingConsumerGroupNameKey, group)
	attributes = appendText(attributes, semconv.MessagingMessageIDKey, m.ID)
	attributes = appendText(attributes, orderingKey, m.Key)
	if m.Attempt > 0 {
		attributes = append(attributes, attemptKey.Int(m.Attempt))
	}
	return trace.WithAttributes(attributes...)
}

// conclude puts a failure on the span, and returns the labels of the result.
func (op *operation) conclude(ctx context.Context, span trace.Span, err error) metric.MeasurementOption {
	if err == nil {
		return op.labels
	}
	kind := errorType(ctx, err)
	span.SetAttributes(kind)
	span.SetStatus(codes.Error, text(err.Error()))
	return metric.WithAttributes(append(op.attributes, kind)...)
}

// errorTypes names the library's errors, which their Go type does not tell apart.
var errorTypes = []struct {
	err  error
	name string
}{
	{queue.ErrShutdown, "shutdown"},
	{queue.ErrLeaseLost, "lease_lost"},
	{queue.ErrDuplicate, "duplicate"},
	{queue.ErrFull, "full"},
	{queue.ErrNoGroups, "no_groups"},
	{redisbus.ErrTooLarge, "too_large"},
	{redisbus.ErrOutcomeUnknown, "outcome_unknown"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
}

// errorType looks at why ctx ended too, since a handler that is cut short
// returns whatever error its own calls gave it.
func errorType(ctx context.Context, err error) attribute.KeyValue {
	cause := context.Cause(ctx)
	for _, known := range errorTypes {
		if errors.Is(err, known.err) || errors.Is(cause, known.err) {
			return semconv.ErrorTypeKey.String(known.name)
		}
	}
	return semconv.ErrorType(err)
}
