package subscriber

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
)

const (
	// A conn pings every pingTicks, and ends after silentTicks without a byte.
	// Counting ticks, not time, keeps a paused process from blaming the link.
	tick        = 500 * time.Millisecond
	pingTicks   = 2
	silentTicks = 6
	silence     = silentTicks * tick

	readBufferSize = 64 << 10
)

var (
	errSilent = fmt.Errorf("the connection was silent for %v", silence)
	errRedial = errors.New("the connection was lost")
)

// conn is one socket, from its dial to its end.
type conn struct {
	place
	hub      *Hub
	ctx      context.Context
	cut      context.CancelCauseFunc
	pubsub   *redis.PubSub
	unsent   chan struct{} // wakes the writer
	awaited  chan struct{} // wakes a reader that waits for room
	stalled  atomic.Bool   // the reader waits for room, so silence means nothing
	server   string        // the socket's remote address
	inbox    []Message
	greeting *bytes.Buffer // what the server has sent, while greet runs

	// The Hub's lock guards these.
	feeds    map[Name]*feed
	commands []command // not yet answered, oldest first
	written  int       // how many of them the writer has taken
	awaiting int       // how many of them are not heartbeats
	proven   time.Time // all that was published before this has been read
	checked  time.Time // when Config.Check last passed
	lost     error
}

// connAt returns the conn for a place. A new one backs off before it dials.
func (h *Hub) connAt(at place, failures int) *conn {
	if c := h.conns[at]; c != nil {
		return c
	}
	c := &conn{
		place:   at,
		hub:     h,
		unsent:  make(chan struct{}, 1),
		awaited: make(chan struct{}, 1),
		feeds:   map[Name]*feed{},
		proven:  time.Now(),
		checked: time.Now(),
	}
	c.ctx, c.cut = context.WithCancelCause(h.ctx)
	h.conns[at] = c
	h.workers.Go(func() {
		if failures == 0 || backoff.Sleep(c.ctx, backoff.Reconnect(failures)) {
			c.serve(failures > 0)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.lose(c, context.Cause(c.ctx))
	})
	return c
}

// retire ends a conn, and keeps new feeds off it.
func (h *Hub) retire(c *conn) {
	c.cut(redisbus.ErrClosed)
	if h.conns[c.place] == c {
		delete(h.conns, c.place)
	}
}

// serve returns once c is cut and its socket and goroutines are gone.
func (c *conn) serve(again bool) {
	link := topology.Open(c.node, c.tune)
	defer link.Close()
	defer c.doubtSinceConfirmed(link)
	context.AfterFunc(c.ctx, func() { link.Cut(context.Cause(c.ctx)) })
	end := func(err error) {
		link.Cut(err)
		c.cut(context.Cause(link.Context())) // the first fault, of which err may be an effect
	}
	c.pubsub = link.Client.Subscribe(c.ctx)
	defer c.pubsub.Close()
	if err := c.greet(); err != nil {
		end(err)
		return
	}
	c.hub.connected(+1, again)
	defer c.hub.connected(-1, false)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { end(c.write()) })
	helpers.Go(func() { end(c.watch(link)) })
	if c.hub.cfg.CheckInterval > 0 {
		helpers.Go(func() { end(c.recheck()) })
	}
	end(c.read())
}

// doubtSinceConfirmed takes back what pongs have proven since Sentinel last
// named c's server, as a replaced master answers them too.
func (c *conn) doubtSinceConfirmed(link *topology.Link) {
	if at, ok := link.Confirmed(); ok {
		c.hub.mu.Lock()
		defer c.hub.mu.Unlock()
		c.proven = earlier(c.proven, at)
	}
}

func (h *Hub) connected(change int, again bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Connections += change
	if again {
		h.stats.Reconnects++
	}
}

// tune allows one dial. go-redis would otherwise replace a broken socket
// unasked, and replay its names in a way that can restore none of them.
func (c *conn) tune(options *redis.Options) {
	var (
		dial   = options.Dialer
		dialed atomic.Bool
	)
	options.ReadTimeout, options.ReadBufferSize = silence, readBufferSize
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if dialed.Swap(true) {
			return nil, errRedial
		}
		raw, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		c.server = fmt.Sprint(raw.RemoteAddr())
		return socket{raw, c}, nil
	}
}

// greet dials, and makes sure that the server is fit to subscribe on.
func (c *conn) greet() error {
	c.greeting = new(bytes.Buffer)
	defer func() { c.greeting = nil }()
	if err := c.pubsub.Ping(c.ctx); err != nil {
		return err
	}
	if _, err := c.pubsub.ReceiveTimeout(c.ctx, silence); err != nil && !topology.HasCode(err, "NOPERM") {
		return err
	}
	if bytes.Contains(c.greeting.Bytes(), []byte(miniredisHello)) {
		c.hub.separatePatterns()
	}
	return c.check(true)
}

func (c *conn) check(fresh bool) error {
	h, started := c.hub, time.Now()
	if h.cfg.Check == nil {
		return nil
	}
	link := topology.Open(c.node, nil)
	defer link.Close()
	defer context.AfterFunc(c.ctx, func() { link.Cut(context.Cause(c.ctx)) })()
	if err := h.cfg.Check(c.ctx, Server{Topology: h.topology, Node: c.node, Client: link.Client, Fresh: fresh}); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c.checked = started
	return nil
}

func (c *conn) recheck() error {
	for backoff.Sleep(c.ctx, c.hub.cfg.CheckInterval) {
		if err := c.check(false); err != nil {
			return err
		}
	}
	return context.Cause(c.ctx)
}

// watch returns when the link has gone silent. Any byte is a sign of life, so
// neither a long message nor a pong behind a backlog is taken for death. It
// pings a busy link too, since each pong bounds the start of the next gap.
func (c *conn) watch(link *topology.Link) error {
	var (
		received uint64
		quiet    int
	)
	for ticks := 1; backoff.Sleep(c.ctx, tick); ticks++ {
		if now := link.Received(); now != received || c.stalled.Load() {
			received, quiet = now, 0
		} else if quiet++; quiet >= silentTicks {
			return errSilent
		}
		if ticks%pingTicks == 0 {
			c.hub.mu.Lock()
			if len(c.commands) == 0 {
				c.send(command{verb: heartbeat})
			}
			c.hub.mu.Unlock()
		}
	}
	return context.Cause(c.ctx)
}
