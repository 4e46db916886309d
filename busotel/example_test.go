package busotel_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/busotel"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

// embedded returns a client of a throwaway server, and a tracer provider that
// keeps its spans in memory.
func embedded() (rdb *redis.Client, tracers *sdktrace.TracerProvider, spans *tracetest.InMemoryExporter, closeAll func()) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	rdb, spans = redis.NewClient(&redis.Options{Addr: server.Addr()}), tracetest.NewInMemoryExporter()
	return rdb, sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans)), spans, func() { rdb.Close(); server.Close() }
}

func Example() {
	rdb, tracers, spans, closeAll := embedded()
	defer closeAll()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	send := func(context.Context, *redisbus.Message[string]) error { stop(); return nil }

	tel := busotel.New(busotel.Config{TracerProvider: tracers})
	emails, err := queue.New[string](rdb, "emails", tel.Queue(queue.Config{}))
	if err != nil {
		panic(err)
	}
	if _, err := emails.Enqueue(ctx, "ada@example.com"); err != nil {
		panic(err)
	}
	err = emails.Work(ctx, send, tel.Worker(queue.WorkerConfig{}))

	sent, processed := spans.GetSpans()[0], spans.GetSpans()[1]
	fmt.Println(sent.Name, "→", processed.Name, err)
	fmt.Println("one trace:", sent.SpanContext.TraceID() == processed.SpanContext.TraceID())
	// Output:
	// send emails → process emails <nil>
	// one trace: true
}

func Example_pubsub() {
	rdb, tracers, spans, closeAll := embedded()
	defer closeAll()
	ctx := context.Background()

	tel := busotel.New(busotel.Config{
		TracerProvider: tracers,
		Template: func(name string) string {
			if strings.HasPrefix(name, "user:") {
				return "user:{id}"
			}
			return ""
		},
	})

	publisher, err := pubsub.NewPublisher[string](rdb, tel.Publisher(pubsub.PublisherConfig{Headers: true}))
	if err != nil {
		panic(err)
	}
	container, err := pubsub.NewContainer(rdb, tel.Container(pubsub.ContainerConfig{}))
	if err != nil {
		panic(err)
	}
	defer tel.ObserveContainer("main", container)()
	defer container.Close(ctx)

	_, err = publisher.Publish(ctx, "user:42", "hello")
	fmt.Println(spans.GetSpans()[0].Name, err)
	// Output: send user:{id} <nil>
}
