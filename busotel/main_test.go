package busotel_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/busotel"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

func TestMain(m *testing.M) { redistest.Main(m) }

// rig is a Telemetry that exports to memory, and a server.
type rig struct {
	*busotel.Telemetry
	t      *testing.T
	rdb    *redis.Client
	tracer trace.Tracer
	spans  *tracetest.InMemoryExporter
	reader *sdkmetric.ManualReader
}

func newRig(t *testing.T, cfg busotel.Config) *rig {
	t.Helper()
	r := &rig{t: t, spans: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	cfg.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.spans))
	cfg.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	r.Telemetry, r.tracer = busotel.New(cfg), cfg.TracerProvider.Tracer("test")
	_, r.rdb = redistest.Mini(t)
	return r
}

func (r *rig) queueConfig() queue.Config {
	return r.Queue(queue.Config{Backoff: func(int) time.Duration { return 0 }, Logger: zap.NewNop()})
}

func (r *rig) queue(name string) *queue.Queue[int] {
	q, err := queue.New[int](r.rdb, name, r.queueConfig())
	require.NoError(r.t, err)
	return q
}

// work runs an instrumented worker until stop is called or the test ends.
func (r *rig) work(ctx context.Context, q *queue.Queue[int], cfg queue.WorkerConfig, h redisbus.Handler[int]) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- q.Work(ctx, h, r.Worker(cfg)) }()
	r.t.Cleanup(func() {
		stop()
		require.NoError(r.t, <-ended)
	})
	return stop
}

func (r *rig) publisher(cfg pubsub.PublisherConfig) *pubsub.Publisher[int] {
	p, err := pubsub.NewPublisher[int](r.rdb, r.Publisher(cfg))
	require.NoError(r.t, err)
	return p
}

func (r *rig) listen(topic pubsub.Topic, h redisbus.Handler[int], opts ...pubsub.SubscribeOption) *pubsub.Container {
	c, err := pubsub.NewContainer(r.rdb, r.Container(pubsub.ContainerConfig{Logger: zap.NewNop()}))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, c.Close(context.Background())) })
	_, err = c.Subscribe(r.t.Context(), topic, pubsub.Adapt(h), opts...)
	require.NoError(r.t, err)
	return c
}

// awaitSpans returns the spans of a name, once n of them have ended.
func (r *rig) awaitSpans(name string, n int) (spans tracetest.SpanStubs) {
	redistest.Eventually(r.t, "spans named "+name, func() bool {
		spans = nil
		for _, span := range r.spans.GetSpans() {
			if span.Name == name {
				spans = append(spans, span)
			}
		}
		return len(spans) >= n
	})
	require.Len(r.t, spans, n)
	return spans
}

// point is one series. A histogram's value is its count.
type point struct {
	labels     map[string]string
	value, sum float64
}

func (r *rig) points(name string) (points []point) {
	var collected metricdata.ResourceMetrics
	require.NoError(r.t, r.reader.Collect(r.t.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				points = append(points, pointsOf(m.Data)...)
			}
		}
	}
	return points
}

func pointsOf(data metricdata.Aggregation) (points []point) {
	switch data := data.(type) {
	case metricdata.Sum[int64]:
		return numberPoints(data.DataPoints)
	case metricdata.Gauge[int64]:
		return numberPoints(data.DataPoints)
	case metricdata.Gauge[float64]:
		return numberPoints(data.DataPoints)
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			points = append(points, point{asMap(p.Attributes.ToSlice()), float64(p.Count), p.Sum})
		}
	}
	return points
}

func numberPoints[N int64 | float64](data []metricdata.DataPoint[N]) (points []point) {
	for _, p := range data {
		points = append(points, point{labels: asMap(p.Attributes.ToSlice()), value: float64(p.Value)})
	}
	return points
}

// totals adds up a metric by the values of some labels, joined with spaces.
func (r *rig) totals(name string, labels ...string) map[string]int {
	totals := map[string]int{}
	for _, p := range r.points(name) {
		var values []string
		for _, label := range labels {
			values = append(values, p.labels[label])
		}
		totals[strings.TrimSpace(strings.Join(values, " "))] += int(p.value)
	}
	return totals
}

func asMap(attributes []attribute.KeyValue) map[string]string {
	m := map[string]string{}
	for _, a := range attributes {
		m[string(a.Key)] = a.Value.String()
	}
	return m
}

func succeed(context.Context, *redisbus.Message[int]) error { return nil }
