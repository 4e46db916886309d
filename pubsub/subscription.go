package pubsub

import (
	"context"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/subscriber"
)

// Subscription is one Listener and the names that it listens to. It is safe
// for concurrent use, also from the Listener.
type Subscription struct {
	sub *subscriber.Subscription
}

// Add subscribes to more names, as [Container.Subscribe] does. A name that the
// Subscription already has is left as it is.
func (s *Subscription) Add(ctx context.Context, t Topic) error {
	names, err := t.resolve()
	if err == nil {
		err = s.sub.Add(ctx, names)
	}
	return failed("subscribe", err)
}

// Remove unsubscribes from names, and ignores those that the Subscription does
// not have. What was published before the call is still handled. It succeeds
// while Redis is down too.
func (s *Subscription) Remove(ctx context.Context, t Topic) error {
	names, err := t.resolve()
	if err == nil {
		err = s.sub.Remove(ctx, names)
	}
	return failed("unsubscribe", err)
}

// Topics returns the current names, sorted, with one Topic for each kind in use.
func (s *Subscription) Topics() []Topic {
	var topics []Topic
	for _, name := range s.sub.Names() {
		if kind := Kind(name.Kind); len(topics) == 0 || topics[len(topics)-1].Kind != kind {
			topics = append(topics, Topic{Kind: kind})
		}
		last := &topics[len(topics)-1]
		last.Names = append(last.Names, name.Text)
	}
	return topics
}

// Ping returns once Redis has answered on the Subscription's own connections.
// The Listener then gets OnPong with the payload, after the messages that came
// before the answer. The Container finds dead links without it.
func (s *Subscription) Ping(ctx context.Context, payload string) error {
	return failed("ping", s.sub.Ping(ctx, payload))
}

// Health is [Container.Health] for this Subscription alone.
func (s *Subscription) Health() error {
	return failed("unhealthy", s.sub.Health())
}

// Close unsubscribes, and waits until the messages published before it have
// been handled. If ctx ends first, it cancels the Listener's context and
// returns an error that counts the messages dropped. So, to stop without
// waiting, pass a context that has ended.
//
// A Listener must pass the context that it was given, or one derived from it.
// Close then does not wait for that Listener, which handles the rest of its
// buffer afterwards.
func (s *Subscription) Close(ctx context.Context) error {
	return failed("close", s.sub.Close(ctx))
}

// SubscribeOption adjusts a Subscription.
type SubscribeOption func(*subscribeOptions)

type subscribeOptions struct {
	subscriber.Options
	onError func(context.Context, *redisbus.Meta, error)
}

// Concurrency lets up to n messages be handled at once, in no fixed order.
// The other callbacks still run alone. The default is 1.
func Concurrency(n int) SubscribeOption {
	return func(o *subscribeOptions) { o.Concurrency = n }
}

// Buffer bounds the memory, in bytes, of the messages that wait for the
// Listener. Past it, this Subscription alone drops messages until the buffer
// is half empty, and gets a gap with their number. The default is 64 MiB.
func Buffer(bytes int) SubscribeOption {
	return func(o *subscribeOptions) { o.Buffer = bytes }
}

// BlockWhenFull stops reading while the buffer is full, and so leaves the
// backlog to Redis. It does not slow publishers: at its own limit Redis cuts the
// connection, which is a gap of unknown size. The Subscription gets connections
// of its own, so that it delays no other.
func BlockWhenFull() SubscribeOption {
	return func(o *subscribeOptions) { o.Block = true }
}

// WaitForRedis makes Subscribe and Add wait up to d for a Redis that is down.
// By default they fail. A refusal, such as a wrong password, fails either way.
func WaitForRedis(d time.Duration) SubscribeOption {
	return func(o *subscribeOptions) { o.Wait = d }
}

// OnError replaces [ContainerConfig].OnError for this Subscription.
func OnError(fn func(ctx context.Context, m *redisbus.Meta, err error)) SubscribeOption {
	return func(o *subscribeOptions) { o.onError = fn }
}
