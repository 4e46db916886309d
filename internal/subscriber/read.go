package subscriber

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/mailbox"
)

// read takes in messages and replies until the connection fails.
func (c *conn) read() error {
	for {
		frame, err := c.pubsub.Receive(c.ctx)
		if message, ok := frame.(*redis.Message); ok {
			c.inbox = append(c.inbox, Message{message, c.server})
			continue
		}
		c.handOver()
		if _, refused := errors.AsType[redis.Error](err); err == nil || refused {
			ack, _ := frame.(*redis.Subscription)
			err = c.answer(ack, err)
		}
		if err != nil {
			return err
		}
	}
}

// socket hands over the inbox whenever go-redis runs out of buffered bytes. So
// a lone message never waits, and a burst costs one lock and one wake-up for
// each read, not for each message.
type socket struct {
	net.Conn
	conn *conn
}

func (s socket) Read(p []byte) (int, error) {
	if len(s.conn.inbox) > 0 {
		s.conn.handOver()
	}
	if s.conn.owner != nil {
		s.conn.awaitRoom()
	}
	n, err := s.Conn.Read(p)
	if s.conn.greeting != nil {
		s.conn.greeting.Write(p[:n])
	}
	return n, err
}

// handOver puts the inbox in the mailboxes. Consecutive messages for one name
// travel as one run, however many subscriptions share it.
func (c *conn) handOver() {
	h := c.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	for rest := c.inbox; len(rest) > 0; {
		name := c.nameOf(rest[0])
		n, size := 1, sizeOf(rest[0])
		for ; n < len(rest) && c.nameOf(rest[n]) == name; n++ {
			size += sizeOf(rest[n])
		}
		if f := c.feeds[name]; f != nil {
			run := mailbox.Run[Message]{Messages: slices.Clone(rest[:n]), Size: size, Source: name.Text, Since: c.proven}
			for _, s := range f.route.subs {
				s.deliver(run)
			}
		}
		rest = rest[n:]
	}
	h.stats.Received += uint64(len(c.inbox))
	clear(c.inbox)
	c.inbox = c.inbox[:0]
}

func (c *conn) nameOf(m Message) Name {
	switch {
	case c.sharded:
		return Name{Shard, m.Channel}
	case m.Pattern != "":
		return Name{Pattern, m.Pattern}
	}
	return Name{Channel, m.Channel}
}

// awaitRoom holds the reader back while a blocking subscription's buffer is
// full, unless someone awaits a reply: that may be the handler itself.
func (c *conn) awaitRoom() {
	defer c.stalled.Store(false)
	for s := c.owner; s.box.Bytes() >= s.opts.Buffer; {
		c.hub.mu.Lock()
		awaiting := c.awaiting
		c.hub.mu.Unlock()
		if awaiting > 0 {
			return
		}
		c.stalled.Store(true)
		select {
		case <-s.box.Freed():
		case <-c.awaited:
		case <-time.After(tick): // another of its conns may have taken the signal
		case <-c.ctx.Done():
			return
		}
	}
}
