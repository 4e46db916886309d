package redistest

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Proxy is a TCP proxy that injects faults between clients and one server. Its
// methods are safe for concurrent use.
type Proxy struct {
	// Addr is the host:port for clients to dial.
	Addr string

	t      TB
	target string
	delay  atomic.Int64 // a time.Duration
	rate   atomic.Int64 // bytes a second, or 0 for no limit
	traps  traps
	tasks  sync.WaitGroup

	mu          sync.Mutex
	listener    net.Listener // nil while refusing
	links       map[*link]struct{}
	partitioned bool
}

// NewProxy starts a proxy to the server at target.
func NewProxy(t TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{Addr: loopbackAddr(reservePort(t)), t: t, target: target, links: map[*link]struct{}{}}
	p.Heal()
	t.Cleanup(func() {
		p.Refuse()
		p.Cut()
		p.tasks.Wait()
	})
	return p
}

// Client returns a new client of the proxy with go-redis's defaults, closed at cleanup.
func (p *Proxy) Client(tweaks ...func(*redis.Options)) *redis.Client {
	return closeAtCleanup(p.t, redis.NewClient(tweaked(&redis.Options{Addr: p.Addr}, tweaks)))
}

// Connections returns how many connections clients have open, silent ones included.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for l := range p.links {
		if !l.clientGone.Load() {
			n++
		}
	}
	return n
}

// Cut closes all current connections. New ones work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// Silence makes all current connections discard traffic both ways, so that
// neither end even learns of the other's closing. New ones work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.silent.Store(true)
	}
}

// Partition silences current and new connections until [Proxy.Heal].
func (p *Proxy) Partition() {
	p.mu.Lock()
	p.partitioned = true
	p.mu.Unlock()
	p.Silence()
}

// Refuse refuses new connections until [Proxy.Heal]. Current ones go on working:
// follow it with [Proxy.Cut] for a full outage.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		_ = p.listener.Close()
		p.listener = nil
	}
}

// Heal ends a partition or a refusal. It closes the connections that were
// silent, since their streams have holes.
func (p *Proxy) Heal() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.partitioned = false
	for l := range p.links {
		if l.silent.Load() {
			l.close()
		}
	}
	if p.listener == nil {
		await(p.t, "the proxy to listen", func() (err error) {
			p.listener, err = net.Listen("tcp", p.Addr)
			return err
		})
		listener := p.listener
		p.tasks.Go(func() { p.accept(listener) })
	}
}

// SetDelay holds traffic back for d each way, which adds 2d to a round trip and
// does not limit throughput.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// SetRate limits each direction of each connection. Zero lifts the limit.
func (p *Proxy) SetRate(bytesPerSecond int) { p.rate.Store(int64(bytesPerSecond)) }

// DropReply lets the next request that contains match, in any case, reach the
// server, then drops the reply and closes the connection. A NOSCRIPT reply is
// passed and does not count. The channel is closed once the fault has happened.
func (p *Proxy) DropReply(match string) <-chan struct{} {
	return p.traps.set(match, (*link).close)
}

// SwallowReply is like [Proxy.DropReply], but the connection goes silent instead
// of closing.
func (p *Proxy) SwallowReply(match string) <-chan struct{} {
	return p.traps.set(match, func(l *link) { l.silent.Store(true) })
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		l := newLink(p, client)
		p.mu.Lock()
		if p.listener != listener {
			l.close() // accepted just before Refuse
		}
		l.silent.Store(p.partitioned)
		p.links[l] = struct{}{}
		p.mu.Unlock()

		p.tasks.Go(func() {
			l.run()
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.links, l)
		})
	}
}
