package redisbus

import (
	"context"
	"time"
)

// Meta is everything about a message but its payload.
type Meta struct {
	// ID is the same on every redelivery. It is empty on a pub/sub message
	// that was sent without headers.
	ID string
	// Source is the channel or queue. When sending, it may be a fan-out.
	Source string
	// Pattern is the pattern that matched, if any.
	Pattern string
	// Key is the ordering key, if any.
	Key string
	// Headers travel beside the payload. Sending middleware may add to them;
	// the map is nil when there are none.
	Headers map[string]string
	// SentAt is the sender's clock, to the millisecond, or zero if the
	// message does not say.
	SentAt time.Time
	// DueAt is when a delayed, retried or redriven job became due, on Redis's
	// clock. It is zero for any other.
	DueAt time.Time
	// Attempt is 1 on the first delivery, and 0 while sending.
	Attempt int
}

// Message is a received value with its metadata.
type Message[T any] struct {
	Meta
	Payload T
}

// Handler handles one message. On a queue, nil acknowledges the job and an
// error retries it; on pub/sub, an error is reported. A panic counts as an
// error.
type Handler[T any] func(context.Context, *Message[T]) error

// Middleware wraps the sending or the handling of one message. The first in a
// list is the outermost. Returning without calling next stops the message.
//
// When a batch is sent, the calls for its messages nest, so that each sees
// the result of its own send. Do not hold a lock across next.
type Middleware func(ctx context.Context, m *Meta, next func(context.Context) error) error

// Gap says that messages may have been missed. It is reported once they flow
// again, so state that is reloaded in response misses no later change.
type Gap struct {
	// Sources are the channels or patterns affected.
	Sources []string
	// From and To bound the time in which messages may have been missed.
	From, To time.Time
	// Dropped is the exact number lost to a full buffer. It is 0 after a lost
	// connection, when the number cannot be known.
	Dropped int
	// Cause is what interrupted delivery.
	Cause error
}
