package busotel

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
)

// Bucket bounds, in seconds. The SDK's own suit milliseconds.
var (
	sendBuckets = metric.WithExplicitBucketBoundaries(.001, .005, .01, .025, .05, .075, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10)
	jobBuckets  = metric.WithExplicitBucketBoundaries(.001, .005, .01, .025, .05, .075, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 30, 60, 300, 1800)
)

// instruments are the conventions' metrics, and under "redisbus." those that
// the conventions lack.
type instruments struct {
	meter metric.Meter

	sent, consumed, dead            metric.Int64Counter
	sendTime, processTime, waitTime metric.Float64Histogram

	jobs, workers metric.Int64ObservableGauge
	oldest        metric.Float64ObservableGauge

	reconnects, gaps, dropped metric.Int64ObservableCounter
	buffered                  metric.Int64ObservableGauge
}

func newInstruments(m metric.Meter) instruments {
	unit, about := metric.WithUnit, metric.WithDescription
	return instruments{
		meter: m,

		sent:        reported(messagingconv.NewClientSentMessages(m)).Inst(),
		sendTime:    reported(messagingconv.NewClientOperationDuration(m, sendBuckets)).Inst(),
		consumed:    reported(messagingconv.NewClientConsumedMessages(m)).Inst(),
		processTime: reported(messagingconv.NewProcessDuration(m, jobBuckets)).Inst(),

		dead:     reported(m.Int64Counter("redisbus.dead.messages", unit("{message}"), about("Number of jobs that became dead letters."))),
		waitTime: reported(m.Float64Histogram("redisbus.wait.duration", unit("s"), about("Time from a message's sending to its first attempt."), jobBuckets)),

		jobs:    reported(m.Int64ObservableGauge("redisbus.queue.jobs", unit("{job}"), about("Number of jobs in each state."))),
		workers: reported(m.Int64ObservableGauge("redisbus.queue.workers", unit("{worker}"), about("Number of workers with a live lease."))),
		oldest:  reported(m.Float64ObservableGauge("redisbus.queue.oldest.age", unit("s"), about("Time for which the next job to run has been ready."))),

		reconnects: reported(m.Int64ObservableCounter("redisbus.pubsub.reconnects", unit("{connection}"), about("Number of connections made after a fault."))),
		gaps:       reported(m.Int64ObservableCounter("redisbus.pubsub.gaps", unit("{gap}"), about("Number of times that messages may have been missed."))),
		dropped:    reported(m.Int64ObservableCounter("redisbus.pubsub.dropped.messages", unit("{message}"), about("Number of messages lost to a full buffer or to Close."))),
		buffered:   reported(m.Int64ObservableGauge("redisbus.pubsub.buffered.messages", unit("{message}"), about("Number of messages that wait for their listener."))),
	}
}

// reported hands err to OpenTelemetry's error handler. What a Meter returns
// beside an error is still safe to use.
func reported[T any](v T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return v
}
