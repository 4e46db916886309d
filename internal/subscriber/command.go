package subscriber

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

type verb int

const (
	heartbeat verb = iota
	ping
	subscribe
	unsubscribe
)

// command gets exactly one reply. It carries at most one name, because an
// error does not say which name it is about, and fails all that share it.
type command struct {
	verb   verb
	feed   *feed        // to subscribe or unsubscribe
	reply  chan<- error // for a ping
	queued time.Time
}

// send queues a command for the writer.
func (c *conn) send(cmd command) {
	if c.lost != nil {
		cmd.finish(c.lost)
		return
	}
	cmd.queued = time.Now()
	c.commands = append(c.commands, cmd)
	poke(c.unsent)
	if cmd.verb != heartbeat {
		c.awaiting++
		poke(c.awaited)
	}
}

func (cmd command) finish(err error) {
	if cmd.reply != nil {
		cmd.reply <- err
	}
}

func (c *conn) abandonCommands(cause error) {
	for _, cmd := range c.commands {
		cmd.finish(cause)
	}
	c.commands, c.lost = nil, cause
}

// roundTrip pings the conns and waits for them all to answer or end.
func (h *Hub) roundTrip(ctx context.Context, conns map[*conn]struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	replies := make(chan error, len(conns))
	h.mu.Lock()
	for c := range conns {
		c.send(command{verb: ping, reply: replies})
	}
	h.mu.Unlock()
	var errs []error
	for range conns {
		select {
		case err := <-replies:
			errs = append(errs, err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errors.Join(errs...)
}

// write sends the queued commands until c ends.
func (c *conn) write() error {
	for {
		select {
		case <-c.unsent:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
		c.hub.mu.Lock()
		commands := append([]command(nil), c.commands[c.written:]...)
		c.written = len(c.commands)
		c.hub.mu.Unlock()
		for _, cmd := range commands {
			if err := cmd.writeTo(c.ctx, c.pubsub); err != nil {
				return err
			}
		}
	}
}

func (cmd command) writeTo(ctx context.Context, pubsub *redis.PubSub) error {
	if cmd.feed == nil {
		return pubsub.Ping(ctx)
	}
	name := cmd.feed.route.name
	if cmd.verb == subscribe {
		return kinds[name.Kind].subscribe(pubsub, ctx, name.Text)
	}
	return kinds[name.Kind].unsubscribe(pubsub, ctx, name.Text)
}

// answeredBy reports whether ack, which is nil for a pong, is cmd's reply.
func (cmd command) answeredBy(ack *redis.Subscription) bool {
	if cmd.feed == nil || ack == nil {
		return cmd.feed == nil && ack == nil
	}
	name, word := cmd.feed.route.name, "subscribe"
	if cmd.verb == unsubscribe {
		word = "unsubscribe"
	}
	return ack.Channel == name.Text && ack.Kind == kinds[name.Kind].prefix+word
}

// answer takes an acknowledgement, a refusal or, if both are nil, a pong. It
// returns an error if replies and commands are out of step.
func (c *conn) answer(ack *redis.Subscription, refusal error) error {
	h := c.hub
	h.mu.Lock()
	defer h.mu.Unlock()

	if c.written == 0 || refusal == nil && !c.commands[0].answeredBy(ack) {
		if ack == nil || ack.Kind != "sunsubscribe" {
			return errors.Join(fmt.Errorf("an unexpected reply from Redis (%v)", ack), refusal)
		}
		// Redis evicts the subscribers of a slot that has moved.
		if f := c.feeds[Name{Shard, ack.Channel}]; f != nil && f.confirmed {
			h.refuse(f, errMoved, c.proven.Add(-switchMargin))
		}
		return nil
	}

	cmd := c.commands[0]
	c.commands[0] = command{}
	c.commands, c.written, c.proven = c.commands[1:], c.written-1, cmd.queued
	if cmd.verb != heartbeat {
		c.awaiting--
	}
	cmd.finish(refusal)
	switch f := cmd.feed; {
	case cmd.verb != subscribe || !f.current():
	case refusal == nil:
		f.confirmed = true
		h.review(f.route)
	case c.sharded:
		h.refuse(f, ExplainShardError(refusal), cmd.queued)
	default:
		h.refuse(f, refusal, cmd.queued)
	}
	return nil
}
