package pubsub_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

func TestMain(m *testing.M) { redistest.Main(m) }

type order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

// rig is a Container and a Publisher of strings, with what they report.
type rig struct {
	*pubsub.Container
	t      *testing.T
	ctx    context.Context
	pub    *pubsub.Publisher[string]
	gaps   chan redisbus.Gap
	errors chan error
}

// newRig listens through one client and publishes through another.
func newRig(t *testing.T, listen, publish redis.UniversalClient, middleware ...redisbus.Middleware) *rig {
	t.Helper()
	r := &rig{t: t, ctx: redistest.Context(t), gaps: make(chan redisbus.Gap, 10_000), errors: make(chan error, 100)}
	log, _ := redistest.Logs(t)
	var err error
	r.Container, err = pubsub.NewContainer(listen, pubsub.ContainerConfig{
		Logger:     log,
		Middleware: middleware,
		OnGap:      func(gap redisbus.Gap) { r.gaps <- gap },
		OnError:    func(_ context.Context, _ *redisbus.Meta, err error) { r.errors <- err },
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close(ended()) })
	r.pub = newPublisher[string](t, publish, pubsub.PublisherConfig{})
	return r
}

// eachRig runs test on miniredis and on a real server.
func eachRig(t *testing.T, test func(*testing.T, *rig, *redis.Client)) {
	t.Helper()
	t.Parallel()
	redistest.Each(t, func(t *testing.T, rdb *redis.Client) { test(t, newRig(t, rdb, rdb), rdb) })
}

// proxiedRig listens through a proxy and publishes directly.
func proxiedRig(t *testing.T, args ...string) (*rig, *redistest.Proxy, *redistest.Server) {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t, args...)
	proxy := redistest.NewProxy(t, server.Addr)
	return newRig(t, proxy.Client(), server.Client()), proxy, server
}

func newPublisher[T any](t *testing.T, rdb redis.UniversalClient, cfg pubsub.PublisherConfig) *pubsub.Publisher[T] {
	t.Helper()
	pub, err := pubsub.NewPublisher[T](rdb, cfg)
	require.NoError(t, err)
	return pub
}

func (r *rig) subscribe(topic pubsub.Topic, l pubsub.Listener, opts ...pubsub.SubscribeOption) *pubsub.Subscription {
	r.t.Helper()
	sub, err := r.Subscribe(r.ctx, topic, l, opts...)
	require.NoError(r.t, err)
	return sub
}

func (r *rig) listen(topic pubsub.Topic, opts ...pubsub.SubscribeOption) *recorder {
	r.t.Helper()
	rec := newRecorder(r.t)
	rec.Subscription = r.subscribe(topic, rec, opts...)
	return rec
}

func (r *rig) publish(channel, text string) int64 {
	r.t.Helper()
	receivers, err := r.pub.Publish(r.ctx, channel, text)
	require.NoError(r.t, err)
	return receivers
}

// flows checks that a message to each channel is the next that rec gets.
func (r *rig) flows(rec *recorder, channels ...string) {
	r.t.Helper()
	for _, channel := range channels {
		r.publish(channel, "to "+channel)
		rec.expect("to " + channel)
	}
}

func (r *rig) awaitUnhealthy() {
	r.t.Helper()
	redistest.Eventually(r.t, "the fault to be noticed", func() bool { return r.Health() != nil })
}

// recorder is a Listener that keeps its messages and gaps.
type recorder struct {
	pubsub.NopListener
	*pubsub.Subscription
	t        *testing.T
	messages chan pubsub.Message
	gaps     chan redisbus.Gap
}

func newRecorder(t *testing.T) *recorder {
	t.Helper()
	return &recorder{t: t, messages: make(chan pubsub.Message, 20_000), gaps: make(chan redisbus.Gap, 100)}
}

func (r *recorder) OnMessage(_ context.Context, m pubsub.Message) error {
	r.messages <- m
	return nil
}

func (r *recorder) OnPMessage(ctx context.Context, m pubsub.Message) error {
	return r.OnMessage(ctx, m)
}
func (r *recorder) OnGap(_ context.Context, gap redisbus.Gap) { r.gaps <- gap }

func (r *recorder) next() pubsub.Message {
	r.t.Helper()
	return redistest.Receive(r.t, r.messages)
}

func (r *recorder) expect(payloads ...string) {
	r.t.Helper()
	for _, payload := range payloads {
		require.Equal(r.t, payload, r.next().Payload)
	}
}

func (r *recorder) gap() redisbus.Gap {
	r.t.Helper()
	return redistest.Receive(r.t, r.gaps)
}

// gate is a recorder that handles nothing until it is opened.
type gate struct {
	*recorder
	entered, open chan struct{}
}

func (r *rig) gate(topic pubsub.Topic, opts ...pubsub.SubscribeOption) *gate {
	r.t.Helper()
	g := &gate{newRecorder(r.t), make(chan struct{}, 20_000), make(chan struct{})}
	g.Subscription = r.subscribe(topic, g, opts...)
	return g
}

func (g *gate) OnMessage(ctx context.Context, m pubsub.Message) error {
	g.entered <- struct{}{}
	select {
	case <-g.open:
		return g.recorder.OnMessage(ctx, m)
	case <-ctx.Done():
		return nil
	}
}

func handle(fn func(ctx context.Context, text string) error) pubsub.Listener {
	return pubsub.Adapt(func(ctx context.Context, m *redisbus.Message[string]) error { return fn(ctx, m.Payload) })
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// numbered returns n strings that count from 0.
func numbered(prefix string, n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = prefix + strconv.Itoa(i)
	}
	return texts
}

// padded returns n numbered strings of a given size.
func padded(n, size int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf("%-*d", size, i)
	}
	return texts
}
