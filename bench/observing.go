package main

import (
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/redisbus/redisbus/busotel"
	"github.com/redisbus/redisbus/queue"
)

// observingScenarios use the real SDK, with exporters that discard.
func observingScenarios() []scenario {
	observed := func(name string, sampler sdktrace.Sampler) library {
		return library{name: ourName + ", " + name, open: func(e *env, l load) system {
			tracers := sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithBatcher(tracetest.NewNoopExporter()))
			e.perRun.Cleanup(func() { check(tracers.Shutdown(ctx)) })
			meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
			telemetry := busotel.New(busotel.Config{TracerProvider: tracers, MeterProvider: meters})
			l.config, l.middleware = telemetry.Queue(l.config), telemetry.Worker(queue.WorkerConfig{}).Middleware
			return ourQueue.open(e, l)
		}}
	}
	libraries := []library{ourQueue, observed("metrics, no span sampled", sdktrace.NeverSample()), observed("metrics, every span", sdktrace.AlwaysSample())}
	return []scenario{
		{name: "feature/OpenTelemetry, enqueue", server: standalone, metrics: rate, contenders: enter(fill, load{format: ways[0].format, callers: 64}, libraries...)},
		{name: "feature/OpenTelemetry, drain", server: standalone, metrics: rate, contenders: enter(drain, load{format: ways[0].format}, libraries...)},
	}
}
