package pubsub_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

func TestListenersShareOneConnection(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		first, second := r.listen(pubsub.Channels("pay", "pay")), r.listen(pubsub.Channels("pay"))
		pattern := r.listen(pubsub.Patterns("pa*"))
		require.EqualValues(t, 2, r.publish("pay", "1"))
		first.expect("1")
		second.expect("1")
		require.Equal(t, redisbus.Meta{Source: "pay", Pattern: "pa*", Attempt: 1}, pattern.next().Meta)
		require.Equal(t, pubsub.Stats{Received: 2, Subscriptions: 3, Connections: 1}, r.Stats())

		require.NoError(t, first.Close(r.ctx))
		r.flows(second, "pay")
		require.NoError(t, second.Close(r.ctx))
		require.EqualValues(t, 1, r.publish("pay", "for the pattern alone"))
		require.Empty(t, first.messages)
		require.NoError(t, r.Health())
	})
}

func TestPublishRightAfterSubscribeArrives(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig, _ *redis.Client) {
		rec := r.listen(pubsub.Channels("first"))
		for _, channel := range numbered("c", 200) {
			require.NoError(r.t, rec.Add(r.ctx, pubsub.Channels(channel)))
			r.flows(rec, channel)
		}
	})
}

// journal writes down every callback.
type journal struct {
	pubsub.NopListener
	lines chan string
}

func (j journal) note(words ...any) error {
	j.lines <- fmt.Sprintln(words...)
	return nil
}

func (j journal) OnMessage(_ context.Context, m pubsub.Message) error {
	return j.note("message", m.Source, m.Payload)
}

func (j journal) OnPMessage(_ context.Context, m pubsub.Message) error {
	return j.note("pmessage", m.Pattern, m.Source, m.Payload)
}
func (j journal) OnSubscribe(_ context.Context, s string, n int)    { _ = j.note("subscribe", s, n) }
func (j journal) OnUnsubscribe(_ context.Context, s string, n int)  { _ = j.note("unsubscribe", s, n) }
func (j journal) OnPSubscribe(_ context.Context, s string, n int)   { _ = j.note("psubscribe", s, n) }
func (j journal) OnPUnsubscribe(_ context.Context, s string, n int) { _ = j.note("punsubscribe", s, n) }
func (j journal) OnPong(_ context.Context, s string)                { _ = j.note("pong", s) }

func TestJedisCallbacks(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		j := journal{lines: make(chan string, 20)}
		expect := func(lines ...string) {
			for _, line := range lines {
				require.Equal(t, line+"\n", redistest.Receive(t, j.lines))
			}
		}
		sub := r.subscribe(pubsub.Channels("b", "a"), j)
		require.NoError(t, sub.Add(r.ctx, pubsub.Patterns("p*")))
		require.NoError(t, sub.Add(r.ctx, pubsub.Channels("a")))
		require.Equal(t, []pubsub.Topic{pubsub.Channels("a", "b"), pubsub.Patterns("p*")}, sub.Topics())
		r.publish("a", "1")
		expect("subscribe b 1", "subscribe a 2", "psubscribe p* 3", "message a 1")
		r.publish("pq", "2")
		expect("pmessage p* pq 2")

		require.NoError(t, sub.Ping(r.ctx, "hello"))
		require.NoError(t, sub.Remove(r.ctx, pubsub.Channels("a", "never added")))
		require.Zero(t, r.publish("a", "unheard"))
		require.NoError(t, sub.Close(r.ctx))
		expect("pong hello", "unsubscribe a 2", "unsubscribe b 1", "punsubscribe p* 0")
		require.Empty(t, j.lines)
		require.Empty(t, sub.Topics())

		for _, err := range []error{sub.Add(r.ctx, pubsub.Channels("c")), sub.Remove(r.ctx, pubsub.Channels("c")), sub.Ping(r.ctx, ""), sub.Health()} {
			require.ErrorIs(t, err, redisbus.ErrClosed)
		}
		require.NoError(t, sub.Close(r.ctx))
	})
}

func TestBadPayloadsNeverReachTheHandler(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		orders := make(chan order, 10)
		r.subscribe(pubsub.Channels("orders"), pubsub.Adapt(func(_ context.Context, m *redisbus.Message[order]) error {
			orders <- m.Payload
			return nil
		}, pubsub.MaxPayload(50)))
		for _, bad := range []string{"secret text", `{"id":"secret`, `{"cents":"secret"}`, "null", "\xac\xed\x00\x05secret", `"{\"id\":\"secret\"}"`} {
			r.publish("orders", bad)
			var decodeErr *pubsub.DecodeError
			require.ErrorAs(t, redistest.Receive(t, r.errors), &decodeErr)
			require.Equal(t, bad, string(decodeErr.Payload))
			require.NotContains(t, decodeErr.Error(), "secret")
		}
		r.publish("orders", padded(1, 51)[0])
		require.ErrorIs(t, redistest.Receive(t, r.errors), redisbus.ErrTooLarge)
		r.publish("orders", `{"@class":"com.shop.Order","id":"A","cents":5}`)
		require.Equal(t, order{"A", 5}, redistest.Receive(t, orders))
		require.EqualValues(t, 7, r.Stats().Failed)
	})
}

type panicker struct{ pubsub.NopListener }

func (panicker) OnMessage(context.Context, pubsub.Message) error { panic("in OnMessage") }
func (panicker) OnSubscribe(context.Context, string, int)        { panic("in OnSubscribe") }

func TestPanicHarmsNobody(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		r.subscribe(pubsub.Channels("c"), panicker{})
		r.subscribe(pubsub.Channels("c"), panicker{}, pubsub.OnError(func(context.Context, *redisbus.Meta, error) { panic("in OnError") }))
		rec := r.listen(pubsub.Channels("c"))
		for range 2 {
			r.flows(rec, "c")
			require.Regexp(t, `(?s)panic: in OnMessage.*container_test.go`, redistest.Receive(t, r.errors).Error())
		}
		require.NoError(t, r.Close(r.ctx))
		require.Empty(t, r.errors)
	})
}

func TestErrorsAreLoggedByDefault(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		log, logs := redistest.Logs(t)
		c, err := pubsub.NewContainer(rdb, pubsub.ContainerConfig{Logger: log})
		require.NoError(t, err)
		defer c.Close(r.ctx)
		_, err = c.Subscribe(r.ctx, pubsub.Channels("c"), handle(func(context.Context, string) error { return errors.New("no stock") }))
		require.NoError(t, err)
		r.publish("c", "secret")
		redistest.Eventually(t, "a log entry", func() bool { return logs.Len() > 0 })
		require.Equal(t, map[string]any{"source": "c", "error": "no stock"}, logs.All()[0].ContextMap())
	})
}

func TestHandlingMiddleware(t *testing.T) {
	type key struct{}
	eachRig(t, func(t *testing.T, _ *rig, rdb *redis.Client) {
		layer := func(name string) redisbus.Middleware {
			return func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
				path, _ := ctx.Value(key{}).(string)
				return fmt.Errorf("%s %s: %w", name, m.Source, next(context.WithValue(ctx, key{}, path+name)))
			}
		}
		r := newRig(t, rdb, rdb, layer("A"), layer("B"))
		r.subscribe(pubsub.Channels("c"), handle(func(ctx context.Context, _ string) error { return fmt.Errorf("inside %v", ctx.Value(key{})) }))
		r.publish("c", "")
		require.EqualError(t, redistest.Receive(t, r.errors), "A c: B c: inside AB")
	})
}

func TestConcurrencyIsBounded(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		g := r.gate(pubsub.Channels("c"), pubsub.Concurrency(4))
		require.NoError(t, r.pub.PublishBatch(r.ctx, "c", numbered("", 20)))
		redistest.Eventually(t, "4 to run and 16 to wait", func() bool { return len(g.entered) == 4 && r.Stats().Buffered == 16 })
		close(g.open)
		require.NoError(t, g.Close(r.ctx))
		require.Len(t, g.messages, 20)
	})
}

func TestHandlerMayPublishSubscribeAndClose(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		var self atomic.Pointer[pubsub.Subscription]
		other, result := newRecorder(t), make(chan error, 1)
		self.Store(r.subscribe(pubsub.Channels("c"), handle(func(ctx context.Context, _ string) error {
			_, subscribeErr := r.Subscribe(ctx, pubsub.Channels("other"), other)
			_, publishErr := r.pub.Publish(ctx, "other", "from a handler")
			<-other.messages
			result <- errors.Join(subscribeErr, publishErr, self.Load().Ping(ctx, ""), self.Load().Close(ctx), r.Close(ctx), ctx.Err())
			return nil
		})))
		r.publish("c", "go")
		require.NoError(t, redistest.Receive(t, result))
		_, err := r.Subscribe(r.ctx, pubsub.Channels("c"), other)
		require.ErrorIs(t, err, redisbus.ErrClosed)
		require.ErrorIs(t, r.Health(), redisbus.ErrClosed)
	})
}

func TestSeveralHandlersMayCloseAtOnce(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		results := make(chan error, 3)
		for range cap(results) {
			r.subscribe(pubsub.Channels("c"), handle(func(ctx context.Context, _ string) error {
				results <- r.Close(ctx)
				return nil
			}))
		}
		r.publish("c", "stop")
		for range cap(results) {
			require.NoError(t, redistest.Receive(t, results))
		}
	})
}

func TestCloseReportsWhatItDrops(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		g := r.gate(pubsub.Channels("c"))
		require.NoError(t, r.pub.PublishBatch(r.ctx, "c", numbered("", 10)))
		redistest.Eventually(t, "9 to wait", func() bool { return len(g.entered) == 1 && r.Stats().Buffered == 9 })
		err := g.Close(ended())
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorContains(t, err, "dropped 9 ")
		require.NoError(t, r.Close(r.ctx), "the handler's context has ended")
		require.EqualValues(t, 9, r.Stats().Dropped)
		require.Len(t, g.entered, 1)
	})
}

func TestNamesAndPayloadsAreAnyBytes(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig, _ *redis.Client) {
		const channel = "a*[b]\r\n\x00\xff"
		rec := r.listen(pubsub.Channels(channel))
		payloads := []string{"", "\x00\xff\r\n", "\x1erb", "\x1erb1 id 5 h.a=b\nbody"}
		require.NoError(r.t, r.pub.PublishBatch(r.ctx, channel, payloads))
		rec.expect(payloads...)
	})
}

func TestForeignPayloadThatResemblesAHeader(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		rec := r.listen(pubsub.Channels("c"))
		require.NoError(t, rdb.Publish(r.ctx, "c", "\x1erbinary").Err())
		rec.expect("\x1erbinary")
	})
}

func TestBadArguments(t *testing.T) {
	t.Parallel()
	_, rdb := redistest.Mini(t)
	r, c, nop := newRig(t, rdb, rdb), pubsub.Channels("c"), pubsub.NopListener{}
	second := func(_ any, err error) error { return err }
	ring := redis.NewRing(&redis.RingOptions{})
	defer ring.Close()
	for want, err := range map[string]error{
		"no names":        second(r.Subscribe(r.ctx, pubsub.Channels(), nop)),
		"is empty":        second(r.Subscribe(r.ctx, pubsub.Patterns(""), nop)),
		"unknown kind":    second(r.Subscribe(r.ctx, pubsub.Topic{Kind: 7, Names: c.Names}, nop)),
		"listener is nil": second(r.Subscribe(r.ctx, c, nil)),
		"handler is nil":  second(r.Subscribe(r.ctx, c, pubsub.Adapt[string](nil))),
		"Concurrency":     second(r.Subscribe(r.ctx, c, nop, pubsub.Concurrency(-1))),
		"Buffer":          second(r.Subscribe(r.ctx, c, nop, pubsub.Buffer(-1))),
		"WaitForRedis":    second(r.Subscribe(r.ctx, c, nop, pubsub.WaitForRedis(-1))),
		"canceled":        second(r.Subscribe(ended(), c, nop)),
		"redis.Ring":      second(pubsub.NewContainer(ring, pubsub.ContainerConfig{})),
		"Middleware":      second(pubsub.NewContainer(rdb, pubsub.ContainerConfig{Middleware: []redisbus.Middleware{nil}})),
		"client is nil":   second(pubsub.NewPublisher[string](nil, pubsub.PublisherConfig{})),
		"MaxPayload":      second(pubsub.NewPublisher[string](rdb, pubsub.PublisherConfig{MaxPayload: -1})),
		"channel or":      second(r.pub.Publish(r.ctx, "", "x")),
		".Headers":        second(r.pub.Publish(r.ctx, "c", "x", pubsub.Header("a", "b"))),
	} {
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, pubsub.Stats{}, r.Stats())
}

func TestShardChannels(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, rdb *redis.Client) {
		sharded := newPublisher[string](t, rdb, pubsub.PublisherConfig{Sharded: true})
		plain, shard := r.listen(pubsub.Channels("c")), newRecorder(t)
		_, subscribeErr := r.Subscribe(r.ctx, pubsub.Shards("c"), shard)
		_, publishErr := sharded.Publish(r.ctx, "c", "secret")
		_, countErr := sharded.Subscribers(r.ctx, "c")
		r.flows(plain, "c")
		if rdb.SPublish(r.ctx, "c", "last").Err() == nil {
			require.NoError(t, errors.Join(subscribeErr, publishErr, countErr))
			shard.expect("secret", "last")
			return
		}
		require.ErrorIs(t, subscribeErr, pubsub.ErrNoShards)
		require.ErrorIs(t, publishErr, pubsub.ErrNoShards)
		require.ErrorIs(t, countErr, pubsub.ErrNoShards)
		require.NotContains(t, publishErr.Error(), "secret")
	})
}

func TestOverlappingPatternsEachGetAll(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		both, all := r.listen(pubsub.Patterns("pay*", "p*")), r.listen(pubsub.Patterns("*"))
		texts := numbered("", 50)
		require.NoError(t, r.pub.PublishBatch(r.ctx, "pay_result", texts))
		all.expect(texts...)
		got := map[string][]string{}
		for range 2 * len(texts) {
			m := both.next()
			got[m.Pattern] = append(got[m.Pattern], m.Payload)
		}
		require.Equal(t, map[string][]string{"pay*": texts, "p*": texts}, got)
	})
}

func TestGoexitInAListenerIsReported(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig, _ *redis.Client) {
		for _, concurrency := range []int{1, 2} {
			handled := make(chan string, 2)
			sub := r.subscribe(pubsub.Channels("c"), handle(func(_ context.Context, text string) error {
				if text == "exit" {
					runtime.Goexit()
				}
				handled <- text
				return nil
			}), pubsub.Concurrency(concurrency))
			require.NoError(t, r.pub.PublishBatch(r.ctx, "c", []string{"exit", "next"}))
			require.ErrorContains(t, redistest.Receive(t, r.errors), "Goexit")
			require.Equal(t, "next", redistest.Receive(t, handled))
			require.NoError(t, sub.Close(r.ctx))
		}
	})
}

func TestKindString(t *testing.T) {
	t.Parallel()
	require.Equal(t, "[channel pattern shard Kind(3)]", fmt.Sprint([]pubsub.Kind{pubsub.Channel, pubsub.Pattern, pubsub.Shard, 3}))
}
