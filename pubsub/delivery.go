package pubsub

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/mailbox"
	"github.com/redisbus/redisbus/internal/subscriber"
)

// delivery turns the events of one subscription into calls of its Listener.
type delivery struct {
	container *Container
	listener  Listener
	options   subscribeOptions
}

func (d *delivery) validate() error {
	switch {
	case d.listener == nil:
		return errors.New("the listener is nil")
	case d.options.Concurrency < 0:
		return errors.New("the Concurrency is negative")
	case d.options.Buffer < 0:
		return errors.New("the Buffer is negative")
	case d.options.Wait < 0:
		return errors.New("the time to WaitForRedis is negative")
	}
	if adapter, ok := d.listener.(interface{ validate() error }); ok {
		return adapter.validate()
	}
	return nil
}

func (d *delivery) engineOptions() subscriber.Options {
	o := d.options.Options
	o.OnMessage, o.OnChange, o.OnPong, o.OnGap = d.message, d.change, d.listener.OnPong, d.listener.OnGap
	o.OnError = func(ctx context.Context, name subscriber.Name, err error) {
		d.report(ctx, redisbus.Meta{Source: name.Text}, err)
	}
	return o
}

func (d *delivery) message(ctx context.Context, raw subscriber.Message) {
	// A payload that only resembles a header is somebody's data, and Parse
	// returns it whole.
	var header envelope.Header
	payload, _ := envelope.Parse(raw.Payload, &header)
	m := Message{Meta: header.Meta(raw.Channel), Payload: payload}
	m.Pattern, m.Attempt = raw.Pattern, 1

	err := mailbox.ErrGoexit // unless the call returns
	defer func() {
		if err != nil {
			d.container.failed.Add(1)
			d.report(ctx, m.Meta, err)
		}
	}()
	if len(d.container.cfg.Middleware) == 0 {
		err = d.call(ctx, &m)
	} else {
		err = d.callThroughMiddleware(ctx, m)
	}
}

// callThroughMiddleware takes a copy, so that only this path allocates one.
func (d *delivery) callThroughMiddleware(ctx context.Context, m Message) error {
	return invoke.Handle(ctx, d.container.cfg.Middleware, d.call, &m)
}

func (d *delivery) call(ctx context.Context, m *Message) (err error) {
	defer invoke.Recover(&err)
	if m.Pattern != "" {
		return d.listener.OnPMessage(ctx, *m)
	}
	return d.listener.OnMessage(ctx, *m)
}

func (d *delivery) change(ctx context.Context, name subscriber.Name, added bool, count int) {
	switch pattern := name.Kind == subscriber.Pattern; {
	case added && pattern:
		d.listener.OnPSubscribe(ctx, name.Text, count)
	case added:
		d.listener.OnSubscribe(ctx, name.Text, count)
	case pattern:
		d.listener.OnPUnsubscribe(ctx, name.Text, count)
	default:
		d.listener.OnUnsubscribe(ctx, name.Text, count)
	}
}

func (d *delivery) report(ctx context.Context, m redisbus.Meta, err error) {
	cfg := &d.container.cfg
	onError := d.options.onError
	if onError == nil {
		onError = cfg.OnError
	}
	if onError == nil {
		cfg.Logger.Error("a subscription failed to deliver", zap.String("source", m.Source), zap.Error(err))
		return
	}
	subscriber.Guard(cfg.Logger, func() { onError(ctx, &m, err) })
}
