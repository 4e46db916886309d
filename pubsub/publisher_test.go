package pubsub_test

import (
	"context"
	"encoding/xml"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

func TestOtherClientsReadTheBarePayload(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		foreign := rdb.Subscribe(r.ctx, "orders")
		defer foreign.Close()
		_, err := foreign.Receive(r.ctx)
		require.NoError(t, err)
		pub := newPublisher[order](t, rdb, pubsub.PublisherConfig{})
		receivers, err := pub.Publish(r.ctx, "orders", order{"A", 5})
		require.NoError(t, err)
		require.EqualValues(t, 1, receivers)
		m, err := foreign.ReceiveMessage(r.ctx)
		require.NoError(t, err)
		require.Equal(t, `{"id":"A","cents":5}`, m.Payload)
		subscribers, err := pub.Subscribers(r.ctx, "orders")
		require.NoError(t, err)
		require.EqualValues(t, 1, subscribers)
	})
}

func TestHeadersMiddlewareAndCodec(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		asXML, got := codec.Funcs(xml.Marshal, xml.Unmarshal), make(chan *redisbus.Message[order], 2)
		r.subscribe(pubsub.Channels("orders"), pubsub.Adapt(func(_ context.Context, m *redisbus.Message[order]) error {
			got <- m
			return nil
		}, pubsub.Codec(asXML)))
		stamp := func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
			m.Headers["trace"] = m.ID
			return next(ctx)
		}
		pub := newPublisher[order](t, rdb, pubsub.PublisherConfig{Codec: asXML, Headers: true, Middleware: []redisbus.Middleware{stamp}})
		orders := []order{{"A", 1}, {"B", 2}}
		require.NoError(t, pub.PublishBatch(r.ctx, "orders", orders, pubsub.Header("a b", "c=\n")))
		for _, want := range orders {
			m := redistest.Receive(t, got)
			require.Equal(t, want, m.Payload)
			require.NotEmpty(t, m.ID)
			require.Equal(t, map[string]string{"a b": "c=\n", "trace": m.ID}, m.Headers)
			require.WithinDuration(t, time.Now(), m.SentAt, time.Minute)
		}
	})
}

func TestMiddlewareMayStopAMessage(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		errBarred, rec := errors.New("barred"), r.listen(pubsub.Channels("barred", "open"))
		pub := newPublisher[string](t, rdb, pubsub.PublisherConfig{Middleware: []redisbus.Middleware{
			func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
				if m.Source == "barred" {
					return errBarred
				}
				return next(ctx)
			},
		}})
		_, err := pub.Publish(r.ctx, "barred", "1")
		require.ErrorIs(t, err, errBarred)
		receivers, err := pub.Publish(r.ctx, "open", "2")
		require.NoError(t, err)
		require.EqualValues(t, 1, receivers)
		rec.expect("2")
	})
}

func TestBadValueFailsAlone(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		rec, texts := r.listen(pubsub.Channels("c")), numbered("", 2500)
		texts[1500] = "far too long"
		err := newPublisher[string](t, rdb, pubsub.PublisherConfig{MaxPayload: 4}).PublishBatch(r.ctx, "c", texts)
		var batchErr *redisbus.BatchError
		require.ErrorAs(t, err, &batchErr)
		require.Len(t, batchErr.Errs, len(texts))
		require.Len(t, batchErr.Unwrap(), 1)
		require.ErrorIs(t, batchErr.Errs[1500], redisbus.ErrTooLarge)
		rec.expect(texts[:1500]...)
		rec.expect(texts[1501:]...)
	})
}

// tripCounter is a go-redis hook that counts pipelines.
type tripCounter struct{ atomic.Int64 }

func (*tripCounter) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*tripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (c *tripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		c.Add(1)
		return next(ctx, cmds)
	}
}

func TestCallersShareRoundTripsAndKeepTheirOrder(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		const callers, each = 32, 100
		var trips tripCounter
		rdb.AddHook(&trips)
		rec := r.listen(pubsub.Patterns("caller*"))
		var wg sync.WaitGroup
		for _, channel := range numbered("caller", callers) {
			wg.Go(func() {
				for _, text := range numbered("", each) {
					_, err := r.pub.Publish(r.ctx, channel, text)
					assert.NoError(t, err)
				}
			})
		}
		wg.Wait()
		seen := map[string]int{}
		for range callers * each {
			m := rec.next()
			require.Equal(t, strconv.Itoa(seen[m.Source]), m.Payload)
			seen[m.Source]++
		}
		require.Less(t, trips.Load(), int64(callers*each/2))
	})
}

// proxiedPublisher listens directly and publishes through a proxy.
func proxiedPublisher(t *testing.T) (*rig, *redistest.Proxy, *recorder) {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	r := newRig(t, server.Client(), proxy.Client())
	return r, proxy, r.listen(pubsub.Channels("c"))
}

func TestLostReplyIsNeverDeliveredTwice(t *testing.T) {
	r, proxy, rec := proxiedPublisher(t)
	proxy.DropReply("publish")
	_, err := r.pub.Publish(r.ctx, "c", "once")
	require.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
	rec.expect("once")
	r.flows(rec, "c")
}

func TestPublishReturnsWhenItsContextEnds(t *testing.T) {
	r, proxy, _ := proxiedPublisher(t)
	ctx, cancel := context.WithCancel(r.ctx)
	swallowed := proxy.SwallowReply("publish")
	go func() { <-swallowed; cancel() }()
	_, err := r.pub.Publish(ctx, "c", "x")
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
}

func TestPublishWithoutRedisIsKnownToHaveFailed(t *testing.T) {
	r, proxy, rec := proxiedPublisher(t)
	proxy.Refuse()
	var batchErr *redisbus.BatchError
	require.ErrorAs(t, r.pub.PublishBatch(r.ctx, "c", numbered("", 50_000)), &batchErr)
	require.Len(t, batchErr.Unwrap(), 50_000)
	require.NotErrorIs(t, batchErr, redisbus.ErrOutcomeUnknown)
	require.ErrorContains(t, batchErr, "refused")
	proxy.Heal()
	r.flows(rec, "c")
}

func TestWrongPasswordIsNamed(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client(func(o *redis.Options) { o.Username, o.Password = "nobody", "secret" })
	r := newRig(t, rdb, rdb)
	_, err := r.pub.Publish(r.ctx, "c", "x")
	require.ErrorContains(t, err, "WRONGPASS")
	require.NotErrorIs(t, err, redisbus.ErrOutcomeUnknown)
	_, err = r.Subscribe(r.ctx, pubsub.Channels("c"), pubsub.NopListener{}, pubsub.WaitForRedis(time.Hour))
	require.ErrorContains(t, err, "WRONGPASS")
}

func TestLargeMessages(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		rec, large := r.listen(pubsub.Channels("c"), pubsub.Buffer(1024)), strings.Repeat("x", 8<<20)
		r.publish("c", large)
		require.Len(t, rec.next().Payload, len(large), "an empty buffer takes any message")
		_, err := r.pub.Publish(r.ctx, "c", large+"x")
		require.ErrorIs(t, err, redisbus.ErrTooLarge)
	})
}
