package busotel_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/busotel"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

func TestATraceRunsThroughRetriesAndEveryGroup(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	paid, err := queue.NewFanout[int](r.rdb, "paid", r.queueConfig())
	require.NoError(t, err)
	for _, name := range []string{"stock", "points"} {
		group, err := paid.Group(t.Context(), name)
		require.NoError(t, err)
		r.work(t.Context(), group, queue.WorkerConfig{}, func(_ context.Context, m *redisbus.Message[int]) error {
			if name == "stock" && m.Attempt == 1 {
				return errors.New("busy")
			}
			return nil
		})
	}

	ctx, request := r.tracer.Start(t.Context(), "request")
	id, err := paid.Publish(ctx, 1, queue.Key("ada"))
	require.NoError(t, err)

	send := r.awaitSpans("send paid", 1)[0]
	require.Equal(t, trace.SpanKindProducer, send.SpanKind)
	require.Equal(t, request.SpanContext(), send.Parent)
	require.Equal(t, map[string]string{
		"messaging.system.name": "redis", "messaging.operation.name": "send", "messaging.operation.type": "send",
		"messaging.destination.name": "paid", "messaging.message.id": id, "redisbus.message.key": "ada",
	}, asMap(send.Attributes))

	statuses := map[string]codes.Code{}
	for _, span := range r.awaitSpans("process paid", 3) {
		require.Equal(t, trace.SpanKindConsumer, span.SpanKind)
		require.Equal(t, send.SpanContext.WithRemote(true), span.Parent)
		require.Equal(t, span.Parent, span.Links[0].SpanContext)
		attributes := asMap(span.Attributes)
		require.Subset(t, attributes, map[string]string{"messaging.operation.type": "process", "messaging.destination.name": "paid", "messaging.message.id": id})
		statuses[attributes["messaging.consumer.group.name"]+" "+attributes["redisbus.message.attempt"]] = span.Status.Code
	}
	require.Equal(t, map[string]codes.Code{"stock 1": codes.Error, "stock 2": codes.Unset, "points 1": codes.Unset}, statuses)
}

func TestEachJobOfABatchHasItsOwnSendSpan(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	q := r.queue("mail")
	r.work(t.Context(), q, queue.WorkerConfig{}, succeed)
	ctx, request := r.tracer.Start(t.Context(), "request")
	_, err := q.EnqueueBatch(ctx, []int{1, 2, 3}, queue.Header("tenant", "a"))
	require.NoError(t, err)

	sends := map[string]trace.SpanID{}
	for _, span := range r.awaitSpans("send mail", 3) {
		require.Equal(t, request.SpanContext(), span.Parent)
		sends[asMap(span.Attributes)["messaging.message.id"]] = span.SpanContext.SpanID()
	}
	for _, span := range r.awaitSpans("process mail", 3) {
		require.Equal(t, sends[asMap(span.Attributes)["messaging.message.id"]], span.Parent.SpanID())
	}
}

func TestTheHandlerAndItsMiddlewareGetTheSpanAndTheBaggage(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	q, seen := r.queue("mail"), make(chan context.Context, 2)
	own := func(ctx context.Context, _ *redisbus.Meta, next func(context.Context) error) error {
		seen <- ctx
		return next(ctx)
	}
	r.work(t.Context(), q, queue.WorkerConfig{Middleware: []redisbus.Middleware{own}}, func(ctx context.Context, _ *redisbus.Message[int]) error {
		seen <- ctx
		return nil
	})
	tenant, err := baggage.Parse("tenant=acme")
	require.NoError(t, err)
	_, err = q.Enqueue(baggage.ContextWithBaggage(t.Context(), tenant), 1)
	require.NoError(t, err)

	process := r.awaitSpans("process mail", 1)[0]
	for range 2 {
		ctx := redistest.Receive(t, seen)
		require.Equal(t, process.SpanContext, trace.SpanContextFromContext(ctx))
		require.Equal(t, "acme", baggage.FromContext(ctx).Member("tenant").Value())
	}
}

func TestAJobWithNoTraceStartsItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	ctx, _ := r.tracer.Start(t.Context(), "the whole process")
	r.work(ctx, r.queue("mail"), queue.WorkerConfig{}, succeed)
	require.NoError(t, r.rdb.LPush(ctx, "mail", 1).Err())

	span := r.awaitSpans("process mail", 1)[0]
	require.False(t, span.Parent.IsValid())
	require.Empty(t, span.Links)
	require.Empty(t, r.points("redisbus.wait.duration"), "a bare job does not say when it was sent")
}

func TestATraceCrossesPubSubOnlyWithHeaders(t *testing.T) {
	t.Parallel()
	for _, headers := range []bool{true, false} {
		r := newRig(t, busotel.Config{})
		r.listen(pubsub.Channels("news"), succeed)
		_, err := r.publisher(pubsub.PublisherConfig{Headers: headers}).Publish(t.Context(), "news", 1)
		require.NoError(t, err)
		send, process := r.awaitSpans("send news", 1)[0], r.awaitSpans("process news", 1)[0]
		require.Equal(t, headers, send.SpanContext.SpanID() == process.Parent.SpanID())
	}
}

func TestBinaryNamesAndErrorsBecomeText(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	r.listen(pubsub.Channels("a\xff"), func(context.Context, *redisbus.Message[int]) error { return errors.New("b\xff") })
	require.NoError(t, r.rdb.Publish(t.Context(), "a\xff", 1).Err())

	span := r.awaitSpans("process a\uFFFD", 1)[0]
	require.Equal(t, "b\uFFFD", span.Status.Description)
	require.Equal(t, map[string]int{"a\uFFFD": 1}, r.totals(consumed, name))
}
