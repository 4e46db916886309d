package mailbox

import (
	"context"
	"fmt"
	"math"
	"sync"

	"go.uber.org/zap"
)

// dispatcher is the side of a Mailbox that calls handlers. Their context
// carries it, which is how Close knows who is calling.
type dispatcher struct {
	ctx     context.Context
	cancel  context.CancelFunc
	slots   chan struct{} // one token a running handler; nil when serial
	running sync.WaitGroup
	done    chan struct{}

	closer     chan struct{} // closed once a handler has called a Close
	markCloser func()
}

type dispatcherKey struct{}

func (m *Mailbox[M]) start() {
	m.ctx, m.cancel = context.WithCancel(context.WithValue(context.Background(), dispatcherKey{}, &m.dispatcher))
	m.done, m.closer = make(chan struct{}), make(chan struct{})
	m.markCloser = sync.OnceFunc(func() { close(m.closer) })
	if m.cfg.Concurrency > 1 {
		m.slots = make(chan struct{}, m.cfg.Concurrency)
	}
	go m.dispatch()
}

// dispatch runs the entries. If a callback ends the goroutine, another takes over.
func (m *Mailbox[M]) dispatch() {
	exited := true
	defer func() {
		if exited {
			m.cfg.Log.Warn("delivery goes on in a new goroutine", zap.Error(ErrGoexit))
			go m.dispatch()
			return
		}
		m.running.Wait()
		m.taken = nil
		close(m.done)
	}()
	for m.refill() && m.run(&m.taken[m.next]) {
		m.taken[m.next] = entry[M]{}
		m.next++
	}
	exited = false
}

// refill waits for an entry to run, and reports false if none will come.
func (m *Mailbox[M]) refill() bool {
	if m.next == len(m.taken) {
		m.taken, m.next = m.take(m.taken), 0
	}
	return len(m.taken) > 0
}

// run handles one entry, and reports false if the Mailbox has been abandoned.
// It removes each piece of work before starting it, so that it can be resumed.
func (m *Mailbox[M]) run(e *entry[M]) bool {
	if call := e.call; call != nil {
		e.call = nil
		m.running.Wait()
		if m.waiting.Load() < 0 {
			return false
		}
		call(m.ctx)
		return true
	}
	for len(e.messages) > 0 {
		message := e.messages[0]
		e.messages = e.messages[1:]
		if m.slots != nil {
			m.slots <- struct{}{}
		}
		switch {
		case m.waiting.Add(-1) < 0:
			return false
		case m.slots != nil:
			m.spawn(message)
		default:
			m.cfg.Handle(m.ctx, message)
		}
	}
	m.bytes.Add(-int64(e.size))
	select {
	case m.freed <- struct{}{}:
	default:
	}
	return true
}

func (m *Mailbox[M]) spawn(message M) {
	m.running.Go(func() {
		defer func() { <-m.slots }()
		m.cfg.Handle(m.ctx, message)
	})
}

// Seal makes the Mailbox ignore whatever comes from now on.
func (m *Mailbox[M]) Seal() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sealed = true
	m.filled.Signal()
}

// Done is closed when the last handler has returned.
func (m *Mailbox[M]) Done() <-chan struct{} { return m.done }

// Close seals the Mailbox and waits for its backlog to be handled. If ctx ends
// first, it cancels the handlers and reports what is left.
//
// A handler that passes its own context does not wait for a Mailbox whose
// handler has called a Close: that is itself, or one that may be waiting for it.
func (m *Mailbox[M]) Close(ctx context.Context) error {
	m.Seal()
	var closer <-chan struct{}
	if caller, ok := ctx.Value(dispatcherKey{}).(*dispatcher); ok {
		caller.markCloser()
		closer = m.closer
	}
	if ctx.Err() == nil {
		select {
		case <-m.done:
			return nil
		case <-closer:
			return nil
		case <-ctx.Done():
		}
	}
	return m.abandon(ctx.Err())
}

func (m *Mailbox[M]) abandon(cause error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.cancel()
	left := m.waiting.Swap(math.MinInt64 / 2)
	if left < 0 {
		return nil
	}
	m.cfg.Dropped.Add(uint64(left))
	if dropped := int(left) + m.untold; dropped > 0 {
		return fmt.Errorf("dropped %d unhandled messages: %w", dropped, cause)
	}
	if m.Bytes() > 0 || len(m.slots) > 0 {
		return fmt.Errorf("a handler is still running: %w", cause)
	}
	return nil
}
