package main

import (
	"context"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

var (
	goRedisPubSub = library{name: "go-redis", open: func(e *env, l load) system {
		rdb := e.client()
		return openGoRedisPubSub(rdb, rdb, e.channel, l)
	}}
	autoPipelinePubSub = library{name: "go-redis AutoPipeline", open: func(e *env, l load) system {
		rdb := e.client()
		return openGoRedisPubSub(rdb, must(rdb.AutoPipeline()), e.channel, l)
	}}
	rueidisPubSub = library{name: "rueidis", open: openRueidisPubSub}
)

type publisher interface {
	Publish(ctx context.Context, channel string, message any) *redis.IntCmd
}

// Peers serve many listeners from one subscription, one after another.
func deliver(l load, payload string, handled func()) {
	for range l.copies {
		l.decode([]byte(payload))
		handled()
	}
}

func openGoRedisPubSub(rdb redis.UniversalClient, via publisher, channel string, l load) system {
	return system{
		send: func(ctx context.Context) error { return via.Publish(ctx, channel, l.encode()).Err() },
		sendBatch: func(n int) {
			pipe := rdb.Pipeline()
			for range n {
				pipe.Publish(ctx, channel, l.encode())
			}
			must(pipe.Exec(ctx))
		},
		consume: func(handled func()) func() {
			subscription := rdb.Subscribe(ctx, channel)
			must(subscription.Receive(ctx))
			stop := background(1, func(context.Context, int) {
				for m := range subscription.Channel(redis.WithChannelSize(10_000)) {
					deliver(l, m.Payload, handled)
				}
			})
			return func() { _ = subscription.Close(); stop() }
		},
	}
}

func openRueidisPubSub(e *env, l load) system {
	client := e.rueidis()
	publish := func() rueidis.Completed {
		return client.B().Publish().Channel(e.channel).Message(rueidis.BinaryString(l.encode())).Build()
	}
	return system{
		send:      func(ctx context.Context) error { return client.Do(ctx, publish()).Error() },
		sendBatch: func(n int) { doAll(client, n, publish) },
		consume: func(handled func()) func() {
			listener, subscribed := e.rueidis(), make(chan struct{}, 2)
			stop := background(1, func(ctx context.Context, _ int) {
				ctx = rueidis.WithOnSubscriptionHook(ctx, func(rueidis.PubSubSubscription) { subscribed <- struct{}{} })
				_ = listener.Receive(ctx, listener.B().Subscribe().Channel(e.channel).Build(), func(m rueidis.PubSubMessage) { deliver(l, m.Message, handled) })
			})
			<-subscribed
			return stop
		},
	}
}
