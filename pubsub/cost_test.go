package pubsub_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

const burst = 500

// relay returns a function that publishes a burst, and waits until each of the
// listeners has it. The Container has other channels besides.
func relay(tb testing.TB, rdb *redis.Client, listeners, others int) func() {
	tb.Helper()
	ctx, text := context.Background(), padded(1, 170)[0]
	container, err := pubsub.NewContainer(rdb, pubsub.ContainerConfig{})
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, container.Close(ctx)) })
	done := make(chan struct{}, listeners)
	for range listeners {
		handled := 0
		_, err = container.Subscribe(ctx, pubsub.Channels(numbered("c", 1+others)...), pubsub.Adapt(func(context.Context, *redisbus.Message[[]byte]) error {
			if handled++; handled%burst == 0 {
				done <- struct{}{}
			}
			return nil
		}))
		require.NoError(tb, err)
	}
	pub, err := pubsub.NewPublisher[[]byte](rdb, pubsub.PublisherConfig{})
	require.NoError(tb, err)
	payloads := slices.Repeat([][]byte{[]byte(text)}, burst)
	return func() {
		require.NoError(tb, pub.PublishBatch(ctx, "c0", payloads))
		for range listeners {
			<-done
		}
	}
}

// plainRelay is relay with go-redis alone.
func plainRelay(tb testing.TB, rdb *redis.Client) func() {
	tb.Helper()
	ctx, payload := context.Background(), []byte(padded(1, 170)[0])
	channel := numbered("plain", 1)[0]
	sub := rdb.Subscribe(ctx, channel)
	tb.Cleanup(func() { _ = sub.Close() })
	_, err := sub.Receive(ctx)
	require.NoError(tb, err)
	return func() {
		pipe := rdb.Pipeline()
		for range burst {
			pipe.Publish(ctx, channel, payload)
		}
		_, err := pipe.Exec(ctx)
		for i := 0; i < burst && err == nil; i++ {
			_, err = sub.Receive(ctx)
		}
		require.NoError(tb, err)
	}
}

// This test is not parallel, since it counts the whole process's allocations.
func TestAllocationsPerMessage(t *testing.T) {
	perMessage := func(run func()) float64 { return testing.AllocsPerRun(20, run) / burst }
	plain := perMessage(plainRelay(t, redistest.Start(t).Client()))
	for _, others := range []int{0, 10_000} {
		ours := perMessage(relay(t, redistest.Start(t).Client(), 1, others))
		t.Logf("beside %d other channels: %.2f, and %.2f with go-redis alone", others, ours, plain)
		require.Less(t, ours-plain, 3.0)
	}
}

func BenchmarkBurst(b *testing.B) {
	measure := func(name string, prepare func(testing.TB, *redis.Client) func()) {
		b.Run(name, func(b *testing.B) {
			run := prepare(b, redistest.Start(b).Client())
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.N*burst)/b.Elapsed().Seconds(), "messages/s")
		})
	}
	measure("go-redis", plainRelay)
	for _, c := range []struct{ listeners, others int }{{1, 0}, {1, 10_000}, {100, 0}} {
		measure(fmt.Sprintf("%+v", c), func(tb testing.TB, rdb *redis.Client) func() {
			tb.Helper()
			return relay(tb, rdb, c.listeners, c.others)
		})
	}
}
