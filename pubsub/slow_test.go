package pubsub_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

func TestSlowListenerDropsAloneAndIsToldHowMany(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		const buffer, size = 100_000, 100
		slow, fast := r.gate(pubsub.Channels("c"), pubsub.Buffer(buffer)), r.listen(pubsub.Channels("c"))
		texts := padded(10_000, size)
		require.NoError(t, r.pub.PublishBatch(r.ctx, "c", texts))
		fast.expect(texts...)
		require.Less(t, r.Stats().Buffered, buffer/size)
		require.ErrorIs(t, slow.Health(), pubsub.ErrOverflow)
		require.NoError(t, fast.Health())

		close(slow.open)
		gap := slow.gap()
		require.ErrorIs(t, gap.Cause, pubsub.ErrOverflow)
		require.Equal(t, []string{"c"}, gap.Sources)
		require.Len(t, slow.messages, len(texts)-gap.Dropped, "the gap comes in the place of what was dropped")
		slow.expect(texts[:len(texts)-gap.Dropped]...)
		require.Equal(t, gap, redistest.Receive(t, r.gaps))
		require.EqualValues(t, gap.Dropped, r.Stats().Dropped)
		r.flows(slow.recorder, "c")
		require.NoError(t, r.Health())
		require.Empty(t, fast.gaps)
	})
}

func TestSlowHandlerIsSerialAndInOrder(t *testing.T) {
	r, _, _ := proxiedRig(t)
	var next, disorder atomic.Int64
	r.subscribe(pubsub.Channels("c"), handle(func(_ context.Context, text string) error {
		time.Sleep(50 * time.Millisecond)
		if text != strconv.FormatInt(next.Add(1)-1, 10) {
			disorder.Add(1)
		}
		return nil
	}))
	require.NoError(t, r.pub.PublishBatch(r.ctx, "c", numbered("", 100_000)))
	redistest.Eventually(t, "longer than a dead link is given", func() bool { return next.Load() > 80 && r.Stats().Received == 100_000 })
	stats := r.Stats()
	require.Zero(t, disorder.Load())
	require.Greater(t, stats.Buffered, 98_000)
	require.Zero(t, stats.Dropped+stats.Reconnects)
}

func TestBlockWhenFullLosesNothingAndDelaysNobody(t *testing.T) {
	r, _, _ := proxiedRig(t)
	slow, fast := r.gate(pubsub.Channels("c"), pubsub.Buffer(1000), pubsub.BlockWhenFull()), r.listen(pubsub.Channels("c"))
	texts := padded(5000, 500)
	require.NoError(t, r.pub.PublishBatch(r.ctx, "c", texts))
	fast.expect(texts...)
	require.Never(t, func() bool { return r.Stats().Buffered > 500 || r.Health() != nil }, 4*time.Second, 50*time.Millisecond,
		"the reader waits, and that is no dead link")

	require.NoError(t, slow.Add(r.ctx, pubsub.Channels("d")), "a reply gets past the backlog")
	close(slow.open)
	slow.expect(texts...)
	require.NoError(t, slow.Close(r.ctx))
	require.Empty(t, slow.gaps)
	redistest.Eventually(t, "its connection to close", func() bool { return r.Stats().Connections == 1 })
}

func TestOutputLimitIsAGap(t *testing.T) {
	r, _, server := proxiedRig(t)
	require.NoError(t, server.Client().ConfigSet(r.ctx, "client-output-buffer-limit", "pubsub 256kb 0 0").Err())
	slow := r.gate(pubsub.Channels("c"), pubsub.Buffer(1000), pubsub.BlockWhenFull())
	started, texts := time.Now(), slices.Repeat(padded(1, 8<<10), 16)
	redistest.Eventually(t, "Redis to cut the connection", func() bool {
		require.NoError(t, r.pub.PublishBatch(r.ctx, "c", texts))
		return r.publish("c", "") == 0
	})
	cut := time.Now()
	close(slow.open)
	gap := slow.gap()
	require.Zero(t, gap.Dropped)
	require.WithinRange(t, gap.From, started.Add(-time.Minute), cut, "the gap starts before the backlog that Redis threw away")
	require.EqualValues(t, 1, r.publish("c", ""))
}
