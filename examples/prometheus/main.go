// Prometheus works a queue of made-up jobs and serves its metrics.
//
//	go run ./examples/prometheus [-listen localhost:2112] [-redis HOST:PORT]
//	curl localhost:2112/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"golang.org/x/sync/errgroup"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/busotel"
	"github.com/redisbus/redisbus/queue"
)

func main() {
	listen := flag.String("listen", "localhost:2112", "where to serve /metrics")
	addr := flag.String("redis", "", "the server's host:port (default an embedded server)")
	flag.Parse()
	if err := run(*listen, *addr); err != nil {
		log.Fatal(err)
	}
}

func run(listen, addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if addr == "" {
		embedded, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer embedded.Close()
		addr = embedded.Addr()
	}
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	defer rdb.Close()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	log.Printf("serving http://%s/metrics", listener.Addr())
	return serve(ctx, rdb, listener)
}

// serve sends jobs, handles them and answers scrapes until ctx ends.
func serve(ctx context.Context, rdb redis.UniversalClient, listener net.Listener) error {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return err
	}
	tel := busotel.New(busotel.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	thumbnails, err := queue.New[int](rdb, "thumbnails", tel.Queue(queue.Config{}))
	if err != nil {
		return err
	}
	defer tel.ObserveQueues(thumbnails)()
	server := &http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: 5 * time.Second}

	tasks, running := errgroup.WithContext(ctx)
	context.AfterFunc(running, func() { server.Close() })
	tasks.Go(func() error { return server.Serve(listener) })
	tasks.Go(func() error { return upload(running, thumbnails) })
	tasks.Go(func() error { return thumbnails.Work(running, resize, tel.Worker(queue.WorkerConfig{})) })
	if err := tasks.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// upload adds ten jobs a second.
func upload(ctx context.Context, thumbnails *queue.Queue[int]) error {
	tick := time.Tick(100 * time.Millisecond)
	for picture := 1; ; picture++ {
		if _, err := thumbnails.Enqueue(ctx, picture); err != nil {
			return err
		}
		<-tick
	}
}

// resize fails on one picture in a hundred, so that there are dead letters to see.
func resize(_ context.Context, m *redisbus.Message[int]) error {
	if m.Payload%100 == 2 {
		return queue.Permanent(errors.New("not a picture"))
	}
	return nil
}
