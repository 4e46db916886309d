// Package mailbox stands between a connection, which must never wait, and a
// handler, which may. It holds a bounded backlog, hands it over in order, and
// says exactly what it had no room for.
package mailbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
)

// DefaultLimit is twice what Redis holds for a slow subscriber, in bytes.
const DefaultLimit = 64 << 20

// ErrOverflow is the cause of a gap that a full Mailbox made.
var ErrOverflow = errors.New("the listener is too slow and its buffer is full")

// ErrGoexit describes a callback that ended its goroutine. A Mailbox goes on
// with the next.
var ErrGoexit = errors.New("a callback called runtime.Goexit, as t.Fatal does")

// Config describes a Mailbox. Its functions must not panic.
type Config[M any] struct {
	Handle func(context.Context, M)
	// Size is the memory that a message holds, in bytes.
	Size func(M) int
	// OnGap is called in the place of the messages that were dropped.
	OnGap func(context.Context, redisbus.Gap)
	// Limit bounds the backlog in bytes. Zero means DefaultLimit. An empty
	// Mailbox takes a message of any size.
	Limit int
	// Concurrency above 1 lets that many calls of Handle overlap.
	Concurrency int
	// Dropped, if not nil, counts the messages that were never handled.
	Dropped *atomic.Uint64
	Log     *zap.Logger
}

// Run is consecutive messages from one source. Mailboxes share it, so nothing
// may change it.
type Run[M any] struct {
	Messages []M
	Size     int // of all the messages
	Source   string
	Since    time.Time // none of the messages is older
}

// entry is either messages or a call.
type entry[M any] struct {
	messages []M
	size     int
	call     func(context.Context)
}

// overflow is one unbroken stretch of dropped messages.
type overflow struct {
	gap     redisbus.Gap
	sources map[string]struct{}
}

// Mailbox handles messages and calls on a goroutine of its own.
type Mailbox[M any] struct {
	cfg Config[M]
	dispatcher

	// These belong to the dispatching goroutine.
	taken []entry[M]
	next  int // the first of them that is not finished

	bytes   atomic.Int64 // queued or being handled
	waiting atomic.Int64 // messages not yet started; negative once abandoned
	freed   chan struct{}

	mu       sync.Mutex
	filled   sync.Cond
	queue    []entry[M]
	overflow *overflow // while dropping
	untold   int       // dropped, and not yet reported
	sealed   bool
}

// New starts a Mailbox, which runs until it is sealed and empty.
func New[M any](cfg Config[M]) *Mailbox[M] {
	cfg.Limit = cmp.Or(cfg.Limit, DefaultLimit)
	cfg.Dropped = cmp.Or(cfg.Dropped, new(atomic.Uint64))
	m := &Mailbox[M]{cfg: cfg, freed: make(chan struct{}, 1)}
	m.filled.L = &m.mu
	m.start()
	return m
}

// Put queues as much of a run as fits and drops the rest. It never waits.
func (m *Mailbox[M]) Put(run Run[M]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sealed {
		return
	}
	kept, size := m.fit(run)
	if len(kept) > 0 {
		m.overflow = nil
		m.bytes.Add(int64(size))
		m.waiting.Add(int64(len(kept)))
		m.push(entry[M]{messages: kept, size: size})
	}
	if dropped := len(run.Messages) - len(kept); dropped > 0 {
		m.drop(run, dropped)
	}
}

// fit returns the part of run that there is room for. Once dropping, it waits
// for half the buffer to be free, so that gaps are few and not one a message.
func (m *Mailbox[M]) fit(run Run[M]) (kept []M, size int) {
	used := m.Bytes()
	if m.overflow != nil && used > m.cfg.Limit/2 {
		return nil, 0
	}
	if used+run.Size <= m.cfg.Limit {
		return run.Messages, run.Size
	}
	for _, message := range run.Messages {
		next := m.cfg.Size(message)
		if used+size > 0 && used+size+next > m.cfg.Limit {
			break
		}
		kept, size = append(kept, message), size+next
	}
	return kept, size
}

func (m *Mailbox[M]) drop(run Run[M], n int) {
	if m.overflow == nil {
		o := &overflow{gap: redisbus.Gap{From: run.Since, Cause: ErrOverflow}, sources: map[string]struct{}{}}
		m.overflow = o
		m.push(entry[M]{call: func(ctx context.Context) { m.cfg.OnGap(ctx, m.conclude(o)) }})
		m.cfg.Log.Warn("a listener's buffer is full: dropping its messages", zap.String("source", run.Source), zap.Int("bytes", m.cfg.Limit))
	}
	o := m.overflow
	if run.Since.Before(o.gap.From) {
		o.gap.From = run.Since
	}
	o.gap.To = time.Now()
	o.gap.Dropped += n
	o.sources[run.Source] = struct{}{}
	m.untold += n
	m.cfg.Dropped.Add(uint64(n))
}

// conclude ends a stretch of drops, so that any later one gets its own gap.
func (m *Mailbox[M]) conclude(o *overflow) redisbus.Gap {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.overflow == o {
		m.overflow = nil
	}
	m.untold -= o.gap.Dropped
	o.gap.Sources = slices.Sorted(maps.Keys(o.sources))
	return o.gap
}

// Post queues a call, which is never dropped for want of room. It runs alone,
// after the messages before it.
func (m *Mailbox[M]) Post(call func(context.Context)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.sealed {
		m.push(entry[M]{call: call})
	}
}

func (m *Mailbox[M]) push(e entry[M]) {
	m.queue = append(m.queue, e)
	m.filled.Signal()
}

// take waits for entries and returns them all, leaving spare in their place.
// It returns none once the Mailbox is sealed and empty.
func (m *Mailbox[M]) take(spare []entry[M]) []entry[M] {
	const largestSpare = 1024 // a burst must not pin its memory for ever
	if cap(spare) > largestSpare {
		spare = nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.queue) == 0 && !m.sealed {
		m.filled.Wait()
	}
	entries := m.queue
	m.queue = spare[:0]
	return entries
}

// Bytes is the size of the backlog.
func (m *Mailbox[M]) Bytes() int { return int(m.bytes.Load()) }

// Len is the number of messages that wait for the handler.
func (m *Mailbox[M]) Len() int { return int(max(m.waiting.Load(), 0)) }

// Freed signals one receiver that Bytes has fallen.
func (m *Mailbox[M]) Freed() <-chan struct{} { return m.freed }

// Overflowing reports whether messages are being dropped.
func (m *Mailbox[M]) Overflowing() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.overflow != nil
}
