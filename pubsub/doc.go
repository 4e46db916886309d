// Package pubsub is live messaging: whoever listens when a message is
// published gets it, at most once. A listener either gets its messages or is
// told that it did not, through dead links, restarts, failovers and its own
// slowness. For messages that must not be lost, use package queue.
//
// A [Publisher] sends typed values. A [Container] runs any number of
// subscriptions on shared connections, as Spring's
// RedisMessageListenerContainer does. Each has a [Listener], with the callbacks
// of JedisPubSub; [Adapt] makes one from a typed function.
//
// A message is its bare payload, which any Redis client can read or write,
// unless [PublisherConfig].Headers is set.
package pubsub

import (
	"errors"

	"github.com/redisbus/redisbus/internal/mailbox"
	"github.com/redisbus/redisbus/internal/subscriber"
)

var (
	// ErrOverflow is the cause of a gap made by a full buffer, and the health of
	// a subscription that is dropping messages.
	ErrOverflow = mailbox.ErrOverflow

	// ErrNoShards means that the server is too old for shard channels.
	ErrNoShards = subscriber.ErrNoShards

	errEmptyName = errors.New("a channel or pattern is empty")
)
