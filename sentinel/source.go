package sentinel

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
)

// pollInterval is how often a sentinel is asked for its masters, beside each
// time that it announces a switch or is reconnected.
const pollInterval = time.Second

// source follows one sentinel.
type source struct {
	w     *Watcher
	addr  string
	node  *redis.Client // only holds the options: links and hub dial for themselves
	links *topology.Links
	hub   *subscriber.Hub
	stale chan struct{} // asks for a poll
	sub   *subscriber.Subscription
	err   error // of the latest poll; the Watcher's lock guards it
}

func (w *Watcher) newSource(addr string) *source {
	node := redis.NewClient(&redis.Options{
		Addr: addr, Username: w.cfg.Username, Password: w.cfg.Password, TLSConfig: w.cfg.TLSConfig, Dialer: w.cfg.Dialer,
	})
	t, _ := topology.Of(node) // which takes any *redis.Client
	return &source{
		w: w, addr: addr, node: node,
		links: topology.NewLinks(t, func(o *redis.Options) { o.ReadTimeout = 2 * time.Second }),
		hub:   subscriber.New(t, subscriber.Config{Log: w.log.With(zap.String("sentinel", addr))}),
		stale: make(chan struct{}, 1),
		err:   fmt.Errorf("%s: not yet reached", addr),
	}
}

// run polls until ctx ends, and sends the result of the first poll.
func (s *source) run(ctx context.Context, first chan<- error) {
	defer context.AfterFunc(ctx, s.links.Close)()
	defer s.links.Close()
	first <- s.refresh(ctx)
	for {
		select {
		case <-s.stale:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
		_ = s.refresh(ctx) // it is logged, and Health tells it
	}
}

// refresh polls, and keeps the outcome for Health.
func (s *source) refresh(ctx context.Context) error {
	err := s.poll(ctx)
	if err != nil {
		err = fmt.Errorf("%s: %w", s.addr, err)
	}
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	if err != nil && ctx.Err() == nil && (s.err == nil || s.err.Error() != err.Error()) {
		s.w.log.Warn("a sentinel does not answer", zap.Error(err))
	}
	s.err = err
	return err
}

// poll subscribes if it has not yet, and then asks for the masters, so that no
// switch falls between the two.
func (s *source) poll(ctx context.Context) (err error) {
	if s.sub == nil {
		options := subscriber.Options{OnMessage: s.forward, OnGap: s.gap, OnError: s.refused}
		if s.sub, err = s.hub.Subscribe(ctx, subscriber.Names(subscriber.Pattern, "*"), options); err != nil {
			return err
		}
		if since := s.w.watchingSince(); !since.IsZero() {
			s.gap(ctx, redisbus.Gap{From: since, To: time.Now(), Cause: errLate})
		}
	}
	return s.links.Call(ctx, "", func(rdb *redis.Client) error {
		reports, err := askMasters(ctx, rdb)
		s.w.learn(s.addr, reports)
		return err
	})
}

func (s *source) forward(_ context.Context, m subscriber.Message) {
	e := parseEvent(m.Channel, m.Payload)
	if e.Type == SwitchMaster { // its payload has no epoch to tell it from a repeat
		s.askSoon()
		return
	}
	e.Sentinel = s.addr
	s.w.emit(e)
}

func (s *source) gap(_ context.Context, gap redisbus.Gap) {
	s.askSoon()
	gap.Sources = []string{s.addr}
	s.w.box.Post(func(ctx context.Context) { s.w.reportGap(ctx, gap) })
}

func (s *source) refused(_ context.Context, _ subscriber.Name, err error) {
	s.w.box.Post(func(ctx context.Context) { s.w.handler.Report(ctx, Event{Sentinel: s.addr}, err) })
}

func (s *source) askSoon() {
	select {
	case s.stale <- struct{}{}:
	default:
	}
}
