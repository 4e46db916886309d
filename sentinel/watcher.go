// Package sentinel reports what Redis Sentinel sees and does.
//
// A [Watcher] follows several sentinels, gives their events in typed form with
// one event for each change of master, and tells the current master. A
// [Discovery] finds the sentinels from what they announce on a data node.
//
// The other packages of redisbus follow a failover by themselves, given a client
// from redis.NewFailoverClient. This one is for alerts, tools and caches.
package sentinel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/logging"
	"github.com/redisbus/redisbus/internal/mailbox"
	"github.com/redisbus/redisbus/internal/subscriber"
)

// stragglerWait is how long Watch waits for the other sentinels after the first.
const stragglerWait = time.Second

var errLate = errors.New("the sentinel could not be reached at the start")

// Config describes a Watcher. Its zero value works.
type Config struct {
	// Username and Password are the sentinels' own, not the data nodes'.
	Username, Password string
	// TLSConfig, if set, turns on TLS.
	TLSConfig *tls.Config
	// Dialer, if set, makes the connections, TLS included.
	Dialer func(ctx context.Context, network, addr string) (net.Conn, error)
	// OnGap says that events of the sentinel in Sources may have been missed.
	// A change of master is still delivered. It runs in order with the handler,
	// and Close waits for it. By default gaps are only logged.
	OnGap func(redisbus.Gap)
	// OnError hears of the handler's error or panic and, with an Event that has
	// no Type, of a sentinel that refuses the Watcher. The default logs the error.
	OnError func(ctx context.Context, e Event, err error)
	// Logger defaults to warnings and errors on stderr.
	Logger *zap.Logger
}

// Watcher follows sentinels until it is closed.
type Watcher struct {
	cfg           Config
	log           *zap.Logger
	handler       subscriber.Handler[Event]
	box           *mailbox.Mailbox[Event]
	sources       []*source
	stop          context.CancelFunc
	polling       sync.WaitGroup
	gaps, dropped atomic.Uint64

	mu      sync.Mutex
	masters map[string]*master
	since   time.Time // when Watch returned
}

// Watch calls h, one event at a time, for the events of the sentinels at addrs
// (host:port). Each sentinel reports what it sees itself, so expect an SDown
// from each. A SwitchMaster comes once for each change, also for one that
// happened while the Watcher was cut off.
//
// Watch succeeds if one sentinel answers, and keeps trying the others. ctx
// bounds only this call.
func Watch(ctx context.Context, addrs []string, h func(context.Context, Event) error, cfg Config) (*Watcher, error) {
	if err := validate(addrs, h); err != nil {
		return nil, failed("watch", err)
	}
	w := &Watcher{cfg: cfg, log: logging.OrDefault(cfg.Logger), masters: map[string]*master{}}
	w.handler = subscriber.Handler[Event]{Func: h, OnError: cfg.OnError, Log: w.log}
	w.box = mailbox.New(mailbox.Config[Event]{Handle: w.handler.Handle, Size: sizeOf, OnGap: w.reportGap, Dropped: &w.dropped, Log: w.log})
	for _, addr := range slices.Compact(slices.Sorted(slices.Values(addrs))) {
		w.sources = append(w.sources, w.newSource(addr))
	}
	var running context.Context
	running, w.stop = context.WithCancel(context.Background())
	first := make(chan error, len(w.sources))
	for _, s := range w.sources {
		w.polling.Go(func() { s.run(running, first) })
	}
	if err := w.awaitFirst(ctx, first); err != nil {
		w.stop()
		_ = w.Close(running) // which has ended, so that Close does not wait
		return nil, failed("watch", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Now()
	return w, nil
}

func validate(addrs []string, h func(context.Context, Event) error) error {
	for _, addr := range addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return errors.New("an address is not of the form host:port") // it may be a URL with a password
		}
	}
	switch {
	case len(addrs) == 0:
		return errors.New("no address of a sentinel")
	case h == nil:
		return errors.New("the handler is nil")
	}
	return nil
}

// awaitFirst waits for each source's first poll, and fails if they all do.
func (w *Watcher) awaitFirst(ctx context.Context, results <-chan error) error {
	var (
		errs   []error
		enough <-chan time.Time
	)
	for range w.sources {
		select {
		case err := <-results:
			if errs = append(errs, err); err == nil && enough == nil {
				enough = time.After(stragglerWait)
			}
		case <-enough:
			return nil
		case <-ctx.Done():
			return errors.Join(append(errs, ctx.Err())...)
		}
	}
	if enough != nil {
		return nil
	}
	return errors.Join(errs...)
}

func (w *Watcher) watchingSince() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.since
}

// learn takes a sentinel's reports, and emits the switches that they reveal.
func (w *Watcher) learn(sentinel string, reports []report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range reports {
		m := w.masters[r.name]
		if m == nil {
			m = &master{report: r, latest: map[string]report{}}
			w.masters[r.name] = m
		}
		if old := m.addr; m.learn(sentinel, r, len(w.sources)) {
			w.emit(Event{Type: SwitchMaster, Sentinel: sentinel, Master: r.name, Role: RoleMaster, Addr: r.addr, OldAddr: old})
		}
	}
}

func (w *Watcher) emit(e Event) {
	w.box.Put(mailbox.Run[Event]{Messages: []Event{e}, Size: sizeOf(e), Source: e.Sentinel, Since: time.Now()})
}

func sizeOf(e Event) int {
	const overhead = 256
	return overhead + 2*len(e.Raw)
}

func (w *Watcher) reportGap(_ context.Context, gap redisbus.Gap) {
	w.gaps.Add(1)
	if w.cfg.OnGap != nil {
		subscriber.Guard(w.log, func() { w.cfg.OnGap(gap) })
	}
}

// Master returns the address last known for the master with this name, or
// false if no sentinel has named it. It does no I/O.
func (w *Watcher) Master(name string) (addr string, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if m := w.masters[name]; m != nil {
		return m.addr, true
	}
	return "", false
}

// Health returns nil while at least one sentinel answers. It does no I/O.
func (w *Watcher) Health() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var errs []error
	for _, s := range w.sources {
		err := s.err
		if err == nil {
			err = s.hub.Health()
		}
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return failed("unhealthy", errors.Join(errs...))
}

// Stats is the counters of a Watcher or a Discovery, which only grow, and its
// present connections.
type Stats struct {
	Received    uint64 // messages read
	Failed      uint64 // calls of the handler that ended in an error or a panic
	Dropped     uint64 // events lost to a full buffer (64 MiB) or to Close
	Gaps        uint64 // gaps reported
	Reconnects  uint64 // connections made after a fault
	Connections int    // subscribed connections
}

func (s *Stats) add(hub subscriber.Stats) {
	s.Received += hub.Received
	s.Dropped += hub.Dropped
	s.Reconnects += hub.Reconnects
	s.Connections += hub.Connections
}

// Stats returns the counters. It does no I/O.
func (w *Watcher) Stats() Stats {
	stats := Stats{Failed: w.handler.Failed.Load(), Dropped: w.dropped.Load(), Gaps: w.gaps.Load()}
	for _, s := range w.sources {
		stats.add(s.hub.Stats())
	}
	return stats
}

// Close disconnects, and waits until the events before it have been handled.
// If ctx ends first, it cancels the handler's context and returns an error that
// counts the events dropped. So, to stop without waiting, pass a context that
// has ended. Given the handler's own context, it does not wait for the handler.
func (w *Watcher) Close(ctx context.Context) error {
	w.stop()
	var closing sync.WaitGroup
	errs := make([]error, len(w.sources))
	for i, s := range w.sources {
		closing.Go(func() { errs[i] = s.hub.Close(ctx) })
	}
	closing.Wait()
	w.polling.Wait()
	for _, s := range w.sources {
		_ = s.node.Close() // it has no connections
	}
	return failed("close", errors.Join(errors.Join(errs...), w.box.Close(ctx)))
}

// failed says what err, if any, is about.
func failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sentinel: %s: %w", what, err)
}
