package pubsub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/internal/batch"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/payload"
	"github.com/redisbus/redisbus/internal/topology"
)

// PublisherConfig describes a Publisher. Its zero value works.
type PublisherConfig struct {
	// Codec encodes values. The default is [codec.Default].
	Codec codec.Codec
	// MaxPayload is the largest payload, in bytes. The default is 8 MiB.
	MaxPayload int
	// Middleware wraps the sending of every message, in the caller's goroutine.
	// The default is none.
	Middleware []redisbus.Middleware
	// Sharded sends SPUBLISH, which only subscribers of [Shards] hear.
	Sharded bool
	// Headers puts a line with an ID, the time and the headers ahead of each
	// payload. Listeners of this package remove it; other clients must skip it.
	// By default the payload goes bare, and what middleware adds is left out.
	Headers bool
}

// PublishOption adjusts one call of Publish or PublishBatch.
type PublishOption func(*redisbus.Meta)

// Header sends a header with the message. It needs [PublisherConfig].Headers.
func Header(name, value string) PublishOption {
	return func(m *redisbus.Meta) {
		if m.Headers == nil {
			m.Headers = map[string]string{}
		}
		m.Headers[name] = value
	}
}

// Publisher publishes values of type T. It is safe for concurrent use, and
// concurrent callers share round trips. It holds nothing that needs closing.
type Publisher[T any] struct {
	cfg    PublisherConfig
	codec  payload.Codec[T]
	sender *sender
	// borrows says that a payload may share memory that the caller can change.
	borrows bool
}

// NewPublisher returns a Publisher that sends on rdb's connections.
func NewPublisher[T any](rdb redis.UniversalClient, cfg PublisherConfig) (*Publisher[T], error) {
	t, err := topology.Of(rdb)
	if err = errors.Join(err, checkMiddleware(cfg.Middleware)); err == nil && cfg.MaxPayload < 0 {
		err = errors.New("MaxPayload is negative")
	}
	if err != nil {
		return nil, failed("new publisher", err)
	}
	cfg.Middleware = slices.Clone(cfg.Middleware)
	_, isBytes := any((*T)(nil)).(*[]byte)
	return &Publisher[T]{
		cfg:     cfg,
		codec:   payload.For[T](cfg.Codec, cfg.MaxPayload),
		sender:  &sender{topology: t, sharded: cfg.Sharded},
		borrows: isBytes || cfg.Codec != nil,
	}, nil
}

// Publish sends v and returns Redis's count of receivers: one for each
// connection and matching name, however many listeners share it. In a Cluster
// only one node's are counted, so use [Publisher.Subscribers] there.
//
// A message is never sent twice. An error that is [redisbus.ErrOutcomeUnknown]
// means that it may have been delivered; any other, that it was not.
func (p *Publisher[T]) Publish(ctx context.Context, channel string, v T, opts ...PublishOption) (receivers int64, err error) {
	var calls [1]call
	if err = p.publish(ctx, channel, []T{v}, opts, calls[:]); err == nil {
		err = calls[0].Err
	}
	if err != nil {
		return 0, fmt.Errorf("pubsub: publish to %q: %w", channel, err)
	}
	return calls[0].Item.receivers, nil
}

// PublishBatch sends vs in order, in few round trips. It is not atomic: if
// some fail, the error is a [redisbus.BatchError] that says which.
func (p *Publisher[T]) PublishBatch(ctx context.Context, channel string, vs []T, opts ...PublishOption) error {
	var (
		errs  = make([]error, 0, len(vs))
		calls = make([]call, min(len(vs), batch.MaxCalls))
	)
	for part := range slices.Chunk(vs, batch.MaxCalls) {
		calls = calls[:len(part)]
		if err := p.publish(ctx, channel, part, opts, calls); err != nil {
			return fmt.Errorf("pubsub: publish to %q: %w", channel, err)
		}
		for i := range calls {
			errs = append(errs, calls[i].Err)
		}
		// Without Redis, each further part would wait as long to fail.
		if last := errs[len(errs)-1]; errors.Is(last, errUnreachable) {
			errs = append(errs, slices.Repeat([]error{last}, len(vs)-len(errs))...)
			break
		}
	}
	if err := batch.Err(errs); err != nil {
		return fmt.Errorf("pubsub: publish to %q: %w", channel, err)
	}
	return nil
}

// publish sends vs and leaves their results in calls. It returns an error only
// if the arguments are wrong.
func (p *Publisher[T]) publish(ctx context.Context, channel string, vs []T, opts []PublishOption, calls []call) error {
	headers := headersOf(opts)
	switch {
	case channel == "":
		return errEmptyName
	case len(headers) > 0 && !p.cfg.Headers:
		return errors.New("a Header needs PublisherConfig.Headers")
	}
	for i, v := range vs {
		data, err := p.codec.Encode(v)
		calls[i] = call{Item: publication{channel: channel, data: data}, Err: err}
	}
	if len(p.cfg.Middleware) > 0 {
		copy(calls, p.sendThroughMiddleware(ctx, slices.Clone(calls), headers))
		return nil
	}
	for i := range calls {
		meta := p.newMeta(channel, headers)
		p.frame(ctx, &calls[i], &meta)
	}
	p.sender.send(ctx, channel, calls)
	return nil
}

func headersOf(opts []PublishOption) map[string]string {
	if len(opts) == 0 {
		return nil
	}
	var m redisbus.Meta
	for _, opt := range opts {
		opt(&m)
	}
	return m.Headers
}

func (p *Publisher[T]) newMeta(channel string, headers map[string]string) redisbus.Meta {
	meta := redisbus.Meta{Source: channel, Headers: headers}
	if p.cfg.Headers {
		meta.ID, meta.SentAt = envelope.NewID(), time.Now()
	}
	return meta
}

func (p *Publisher[T]) sendThroughMiddleware(ctx context.Context, calls []call, headers map[string]string) []call {
	channel := calls[0].Item.channel
	metas, errs := make([]redisbus.Meta, len(calls)), make([]error, len(calls))
	for i := range calls {
		metas[i], errs[i] = p.newMeta(channel, maps.Clone(headers)), calls[i].Err
	}
	invoke.Send(ctx, p.cfg.Middleware, metas, errs, func(ctx context.Context, indexes []int) {
		passed := make([]call, len(indexes))
		for n, i := range indexes {
			passed[n].Item = calls[i].Item
			p.frame(ctx, &passed[n], &metas[i])
		}
		p.sender.send(ctx, channel, passed)
		for n, i := range indexes {
			calls[i].Item.receivers, errs[i] = passed[n].Item.receivers, passed[n].Err
		}
	})
	for i := range calls {
		calls[i].Err = errs[i]
	}
	return calls
}

// frame turns a call's payload into the bytes to send. A payload that would be
// taken for a header gets a real one, and so arrives unchanged.
func (p *Publisher[T]) frame(ctx context.Context, c *call, meta *redisbus.Meta) {
	switch data := c.Item.data; {
	case c.Err != nil:
		c.Item.data = nil
	case p.cfg.Headers && meta.ID != "":
		c.Item.data, c.Err = envelope.Encode(&envelope.Header{ID: meta.ID, SentAt: meta.SentAt, Key: meta.Key, Headers: meta.Headers}, data)
	case p.cfg.Headers:
		c.Err = errors.New("middleware has removed the message's ID")
	case envelope.LooksFramed(data):
		c.Item.data, c.Err = envelope.Encode(&envelope.Header{ID: envelope.NewID()}, data)
	case p.borrows && ctx.Done() != nil: // the caller may leave before it is written
		c.Item.data = bytes.Clone(data)
	}
	c.Size = len(c.Item.data)
}

// Subscribers returns the number of connections subscribed to a channel, or to
// a shard channel if the Publisher is Sharded, on all the nodes of a Cluster
// that can be reached. Patterns are not counted.
func (p *Publisher[T]) Subscribers(ctx context.Context, channel string) (int64, error) {
	n, err := invoke.Await(ctx, func() (int64, error) { return p.sender.subscribers(ctx, channel) })
	if err != nil {
		return 0, fmt.Errorf("pubsub: count the subscribers of %q: %w", channel, err)
	}
	return n, nil
}
