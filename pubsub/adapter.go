package pubsub

import (
	"context"
	"errors"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/internal/payload"
)

// Adapter is a Listener that decodes each message and calls a typed handler.
// Embed it to add other callbacks.
type Adapter[T any] struct {
	NopListener
	handler redisbus.Handler[T]
	codec   payload.Codec[T]
	options adaptOptions
}

// AdaptOption adjusts an Adapter.
type AdaptOption func(*adaptOptions)

type adaptOptions struct {
	codec      codec.Codec
	maxPayload int
	onGap      func(context.Context, redisbus.Gap)
}

// Codec decodes payloads with c. The default is [codec.Default].
func Codec(c codec.Codec) AdaptOption {
	return func(o *adaptOptions) { o.codec = c }
}

// MaxPayload refuses to decode a payload of more bytes. The default is 8 MiB.
func MaxPayload(bytes int) AdaptOption {
	return func(o *adaptOptions) { o.maxPayload = bytes }
}

// OnGap calls fn as [Listener].OnGap, in order with the messages.
func OnGap(fn func(context.Context, redisbus.Gap)) AdaptOption {
	return func(o *adaptOptions) { o.onGap = fn }
}

// Adapt makes a Listener of a function or a method, as Spring's
// MessageListenerAdapter does. A payload that is not a T never reaches h: it
// goes to OnError as a [DecodeError].
func Adapt[T any](h redisbus.Handler[T], opts ...AdaptOption) *Adapter[T] {
	a := &Adapter[T]{handler: h}
	for _, opt := range opts {
		opt(&a.options)
	}
	a.codec = payload.For[T](a.options.codec, a.options.maxPayload)
	return a
}

// validate lets Subscribe report what Adapt cannot.
func (a *Adapter[T]) validate() error {
	switch {
	case a == nil || a.handler == nil:
		return errors.New("the handler is nil")
	case a.options.maxPayload < 0:
		return errors.New("MaxPayload is negative")
	}
	return nil
}

// OnMessage decodes m and calls the handler.
func (a *Adapter[T]) OnMessage(ctx context.Context, m Message) error {
	typed := &redisbus.Message[T]{Meta: m.Meta}
	if err := a.codec.Decode(m.Payload, &typed.Payload); err != nil {
		return &DecodeError{Payload: []byte(m.Payload), Err: err}
	}
	return a.handler(ctx, typed)
}

// OnPMessage decodes m and calls the handler.
func (a *Adapter[T]) OnPMessage(ctx context.Context, m Message) error {
	return a.OnMessage(ctx, m)
}

// OnGap calls the function given to the [OnGap] option, if any.
func (a *Adapter[T]) OnGap(ctx context.Context, gap redisbus.Gap) {
	if a.options.onGap != nil {
		a.options.onGap(ctx, gap)
	}
}

// DecodeError is a message that an Adapter could not decode.
type DecodeError struct {
	// Payload is the bytes as they came. Error leaves them out, to keep them
	// out of logs.
	Payload []byte
	Err     error
}

// Error says why decoding failed.
func (e *DecodeError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *DecodeError) Unwrap() error { return e.Err }
