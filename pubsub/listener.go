package pubsub

import (
	"context"

	"github.com/redisbus/redisbus"
)

// Message is a message that has not been decoded. Its Source is the channel.
type Message = redisbus.Message[string]

// Listener gets the events of a subscription, one at a time and in order. No
// lock is held meanwhile, so a callback may publish, subscribe and close. The
// context ends when Close gives up waiting. Embed [NopListener] and write the
// callbacks that you need.
type Listener interface {
	// OnMessage gets a message of a channel or a shard channel. Its error goes
	// to OnError.
	OnMessage(ctx context.Context, m Message) error
	// OnPMessage gets a message that matched m.Pattern.
	OnPMessage(ctx context.Context, m Message) error

	// OnSubscribe comes before the first message of a channel or a shard
	// channel, and not again after a reconnect. count is the number of names
	// that the subscription now has.
	OnSubscribe(ctx context.Context, channel string, count int)
	// OnUnsubscribe comes after its last message.
	OnUnsubscribe(ctx context.Context, channel string, count int)
	// OnPSubscribe is OnSubscribe for a pattern.
	OnPSubscribe(ctx context.Context, pattern string, count int)
	// OnPUnsubscribe is OnUnsubscribe for a pattern.
	OnPUnsubscribe(ctx context.Context, pattern string, count int)

	// OnPong answers [Subscription.Ping].
	OnPong(ctx context.Context, payload string)
	// OnGap says that messages may have been missed. It comes once they flow
	// again, so state that is reloaded here misses no later change. A name that
	// is removed before then gets its gap at that moment.
	OnGap(ctx context.Context, gap redisbus.Gap)
}

// NopListener is a Listener that ignores everything.
type NopListener struct{}

// OnMessage does nothing.
func (NopListener) OnMessage(context.Context, Message) error { return nil }

// OnPMessage does nothing.
func (NopListener) OnPMessage(context.Context, Message) error { return nil }

// OnSubscribe does nothing.
func (NopListener) OnSubscribe(context.Context, string, int) {}

// OnUnsubscribe does nothing.
func (NopListener) OnUnsubscribe(context.Context, string, int) {}

// OnPSubscribe does nothing.
func (NopListener) OnPSubscribe(context.Context, string, int) {}

// OnPUnsubscribe does nothing.
func (NopListener) OnPUnsubscribe(context.Context, string, int) {}

// OnPong does nothing.
func (NopListener) OnPong(context.Context, string) {}

// OnGap does nothing. The Container still logs the gap.
func (NopListener) OnGap(context.Context, redisbus.Gap) {}
