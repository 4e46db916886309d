package subscriber

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/mailbox"
)

// Message is a message with the address of the server that sent it.
// Subscriptions share it, so nothing may change it.
type Message struct {
	*redis.Message
	Server string
}

// Options describes a Subscription. The callbacks run in order on its mailbox.
// They may panic, and may be nil as long as there is OnMessage or Wake.
type Options struct {
	OnMessage func(context.Context, Message)
	// Wake, a channel of capacity 1, takes the place of OnMessage where it matters
	// only that something may have been published. A message or a gap fills it at
	// once, without passing through the mailbox.
	Wake chan<- struct{}
	// OnChange says that a name was added or removed, leaving count names.
	OnChange func(ctx context.Context, name Name, added bool, count int)
	OnPong   func(ctx context.Context, payload string)
	OnGap    func(context.Context, redisbus.Gap)
	// OnError says, once, that a name cannot be restored until someone acts.
	OnError func(context.Context, Name, error)

	// Buffer and Concurrency are the mailbox's Limit and Concurrency.
	Buffer, Concurrency int
	// Block gives the Subscription connections of its own, and stops reading
	// them while its buffer is full.
	Block bool
	// Wait, if positive, is how long adding a name waits for Redis to be reachable.
	Wait time.Duration
}

// Subscription is a set of names and the mailbox that their messages go to.
type Subscription struct {
	hub  *Hub
	opts Options
	box  *mailbox.Mailbox[Message]

	routes   map[Name]*route
	requests map[*request]struct{}
	closed   bool
}

func (h *Hub) newSubscription(opts Options) *Subscription {
	opts.Buffer = cmp.Or(opts.Buffer, mailbox.DefaultLimit)
	s := &Subscription{hub: h, opts: opts, routes: map[Name]*route{}, requests: map[*request]struct{}{}}
	limit := opts.Buffer
	if opts.Block {
		// To reach a reply that a handler awaits, the reader must get past
		// all that Redis has queued ahead of it.
		limit += mailbox.DefaultLimit
	}
	s.box = mailbox.New(mailbox.Config[Message]{
		Handle:      opts.OnMessage,
		Size:        sizeOf,
		OnGap:       s.overflowed,
		Limit:       limit,
		Concurrency: opts.Concurrency,
		Dropped:     &h.dropped,
		Log:         h.log,
	})
	h.subs[s] = struct{}{}
	return s
}

// sizeOf estimates the memory that a buffered message holds.
func sizeOf(m Message) int {
	const overhead = 160
	return overhead + len(m.Payload) + len(m.Channel) + len(m.Pattern)
}

// Names returns the confirmed names, sorted.
func (s *Subscription) Names() []Name {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return slices.SortedFunc(maps.Keys(s.routes), compareNames)
}

// Health returns nil if messages flow for every name.
func (s *Subscription) Health() error {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	return s.health()
}

func (s *Subscription) health() error {
	if err := s.reachable(); err != nil {
		return err
	}
	if s.box.Overflowing() {
		return mailbox.ErrOverflow
	}
	return nil
}

func (s *Subscription) reachable() error {
	if s.closed {
		return redisbus.ErrClosed
	}
	if len(s.hub.outages) == 0 {
		return nil
	}
	for name, r := range s.routes {
		if !r.live {
			return fmt.Errorf("%v is interrupted: %w", name, r.err)
		}
	}
	return nil
}

// Ping makes a round trip on each of the Subscription's connections, and then
// queues OnPong behind the messages that came before the replies.
func (s *Subscription) Ping(ctx context.Context, payload string) error {
	s.hub.mu.Lock()
	err := s.reachable()
	conns := map[*conn]struct{}{}
	for _, r := range s.routes {
		r.addConns(conns)
	}
	s.hub.mu.Unlock()
	if err == nil && len(conns) == 0 {
		err = errors.New("the subscription has no names, and so no connection")
	}
	if err == nil {
		err = s.hub.roundTrip(ctx, conns)
	}
	if err == nil && s.opts.OnPong != nil {
		s.post(func(ctx context.Context) { s.opts.OnPong(ctx, payload) })
	}
	return err
}

func (s *Subscription) post(callback func(context.Context)) {
	s.box.Post(func(ctx context.Context) { Guard(s.hub.log, func() { callback(ctx) }) })
}

func (s *Subscription) postChange(name Name, added bool) {
	if count := len(s.routes); s.opts.OnChange != nil {
		s.post(func(ctx context.Context) { s.opts.OnChange(ctx, name, added, count) })
	}
}

// deliver passes on messages. It never waits.
func (s *Subscription) deliver(run mailbox.Run[Message]) {
	if s.opts.Wake != nil {
		poke(s.opts.Wake)
		return
	}
	s.box.Put(run)
}

func (s *Subscription) postGap(gap redisbus.Gap) {
	poke(s.opts.Wake)
	if s.opts.OnGap != nil {
		s.post(func(ctx context.Context) { s.opts.OnGap(ctx, gap) })
	}
}

// overflowed runs on the mailbox, in the place of the dropped messages.
func (s *Subscription) overflowed(ctx context.Context, gap redisbus.Gap) {
	shared := gap
	shared.Sources = slices.Clone(gap.Sources)
	s.hub.mu.Lock()
	s.hub.announce(shared)
	s.hub.mu.Unlock()
	if s.opts.OnGap != nil {
		Guard(s.hub.log, func() { s.opts.OnGap(ctx, gap) })
	}
}
