// Package batch lets concurrent senders share round trips. There is no timer:
// a lone caller sends at once, and those who arrive during a round trip share
// the next one. Batches go one at a time and in order.
package batch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
)

// A batch is closed at either limit, so that it holds Redis only briefly.
const (
	MaxCalls = 1000
	MaxBytes = 1 << 20
)

// Call is one message on its way.
type Call[T any] struct {
	Item T   // the batcher's own: it may be read after the caller has left
	Size int // in bytes
	Err  error

	left bool // the caller's context has ended
}

// Batch is the calls that share a round trip.
type Batch[T any] struct {
	// Seq numbers the batches from 1, and is the same on every attempt.
	Seq uint64
	// Pending is the calls that an attempt must send, in order.
	Pending []*Call[T]

	calls   []Call[T]
	bytes   int
	waiting int  // calls whose caller has not left
	shared  bool // by several callers
	opened  time.Time
	state   state
	done    chan struct{}
	callers sync.WaitGroup // until each has its results, or has left
	err     error          // why calls were left pending
}

type state int

const (
	queued state = iota
	sending
	finished
)

// Batcher batches calls. It has no goroutine while it has no calls.
type Batcher[T any] struct {
	// Send makes one attempt, and stores results in the pending calls. If it
	// returns an error, it leaves in Pending just the calls that may be sent
	// again. They are retried while the error is transient, a caller waits
	// and Patience lasts; then they fail with it.
	Send func(*Batch[T]) error
	// Patience is how long after its first call a batch is still retried.
	Patience time.Duration
	// OnUnknown, if set, hears of each pending call whose caller was told
	// ErrOutcomeUnknown, with its index, before the next Send.
	OnUnknown func(seq uint64, index int, item T)

	mu       sync.Mutex
	queue    []*Batch[T]
	busy     bool
	seq      uint64
	lastErr  error // of the latest attempt
	lastSize int   // of the latest batch, as a guess at the next
}

// Do sends the calls in order, and stores their results in them. It skips any
// that already has an error. If ctx ends it returns at once, with
// ErrOutcomeUnknown on the calls under way. Once a whole batch has failed, the
// calls after it are not sent, and Do returns the error that they get.
func (b *Batcher[T]) Do(ctx context.Context, calls []Call[T]) (stop error) {
	for len(calls) > 0 {
		err := ctx.Err()
		if err == nil {
			var n int
			n, err = b.doSome(ctx, calls)
			calls = calls[n:]
		}
		if err != nil {
			stop = fmt.Errorf("not sent: %w", err)
			for i := range calls {
				if calls[i].Err == nil {
					calls[i].Err = stop
				}
			}
			return stop
		}
	}
	return nil
}

// doSome sends as many calls as fit in one batch.
func (b *Batcher[T]) doSome(ctx context.Context, calls []Call[T]) (n int, err error) {
	b.mu.Lock()
	batch := b.openBatch(len(calls))
	first := len(batch.calls)
	batch.shared = first > 0
	for ; n < len(calls) && !batch.full(); n++ {
		batch.calls = append(batch.calls, calls[n])
		batch.bytes += calls[n].Size
	}
	batch.waiting += n
	batch.callers.Add(1)
	defer batch.callers.Done()
	leads := !b.busy
	b.busy = true
	b.mu.Unlock()

	if cancelled := ctx.Done(); cancelled == nil {
		// A caller that cannot leave saves two goroutine switches by sending.
		if leads {
			if sent := b.sendNext(); sent != nil {
				go b.drain(sent)
			}
		}
		<-batch.done
	} else {
		if leads {
			go b.drain(nil)
		}
		select {
		case <-batch.done:
		case <-cancelled:
			if b.leave(ctx, batch, first, calls[:n]) {
				return n, ctx.Err()
			}
		}
	}
	copy(calls[:n], batch.calls[first:])
	return n, batch.err
}

func (b *Batcher[T]) openBatch(room int) *Batch[T] {
	if n := len(b.queue); n > 0 && !b.queue[n-1].full() {
		return b.queue[n-1]
	}
	batch := &Batch[T]{calls: make([]Call[T], 0, min(max(room, b.lastSize), MaxCalls)), opened: time.Now(), done: make(chan struct{})}
	b.queue = append(b.queue, batch)
	return batch
}

func (batch *Batch[T]) full() bool {
	return len(batch.calls) >= MaxCalls || batch.bytes >= MaxBytes
}

// leave withdraws a caller, and reports false if its results are in after all.
// What has not been sent is dropped, so callers that give up leave no backlog.
func (b *Batcher[T]) leave(ctx context.Context, batch *Batch[T], first int, calls []Call[T]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if batch.state == finished {
		return false
	}
	err := fmt.Errorf("%w: %w", redisbus.ErrOutcomeUnknown, ctx.Err())
	if b.lastErr != nil {
		err = fmt.Errorf("%w, after: %w", err, b.lastErr)
	}
	for i := range calls {
		if calls[i].Err == nil {
			calls[i].Err = err
		}
		if batch.state == queued {
			batch.calls[first+i] = Call[T]{Err: err}
		}
		batch.calls[first+i].left = true
	}
	if batch.waiting -= len(calls); batch.waiting == 0 {
		b.queue = slices.DeleteFunc(b.queue, func(other *Batch[T]) bool { return other == batch })
	}
	return true
}

// drain sends until nothing waits. Before each batch it lets the callers of the
// last one run, as they tend to come straight back, and would otherwise just
// miss it and wait for two round trips.
func (b *Batcher[T]) drain(sent *Batch[T]) {
	for {
		if sent != nil {
			sent.callers.Wait()
		}
		if sent = b.sendNext(); sent == nil {
			return
		}
	}
}

// sendNext sends the oldest batch. It returns it if the caller must go on to
// drain, and otherwise nil.
func (b *Batcher[T]) sendNext() *Batch[T] {
	b.mu.Lock()
	if len(b.queue) == 0 {
		b.busy = false
		b.mu.Unlock()
		return nil
	}
	batch := b.queue[0]
	b.queue = slices.Delete(b.queue, 0, 1)
	b.seq++
	batch.Seq, batch.state, b.lastSize = b.seq, sending, len(batch.calls)
	b.mu.Unlock()

	batch.Pending = make([]*Call[T], 0, len(batch.calls))
	for i := range batch.calls {
		if batch.calls[i].Err == nil {
			batch.Pending = append(batch.Pending, &batch.calls[i])
		}
	}
	uncertain := len(batch.Pending) > 0 && b.persist(batch)

	b.mu.Lock()
	batch.state = finished
	if b.OnUnknown != nil && (uncertain || batch.err == nil && batch.waiting < len(batch.calls)) {
		for i, call := range batch.Pending {
			if uncertain || call.left {
				b.OnUnknown(batch.Seq, i, call.Item)
			}
		}
	}
	more := batch.shared || len(b.queue) > 0
	b.busy = more
	b.mu.Unlock()
	close(batch.done)
	if !more {
		return nil
	}
	return batch
}

// persist sends a batch until it is through or hopeless, and reports whether
// it failed in a way that leaves its outcome unknown.
func (b *Batcher[T]) persist(batch *Batch[T]) (uncertain bool) {
	for failures := 1; ; failures++ {
		err := b.Send(batch)
		b.mu.Lock()
		b.lastErr = err
		b.mu.Unlock()
		if err == nil {
			return false
		}
		uncertain = uncertain || !topology.Unsent(err)
		if topology.Transient(err) && time.Since(batch.opened) < b.Patience && b.pause(batch, backoff.Reconnect(failures)) {
			continue
		}
		batch.err = err
		if uncertain {
			err = fmt.Errorf("%w: %w", redisbus.ErrOutcomeUnknown, err)
		}
		for _, call := range batch.Pending {
			call.Err = err
		}
		return uncertain
	}
}

// pause sleeps for d, and reports false soon after the last caller has left.
func (b *Batcher[T]) pause(batch *Batch[T], d time.Duration) bool {
	const step = 20 * time.Millisecond
	for ; ; d -= step {
		b.mu.Lock()
		wanted := batch.waiting > 0
		b.mu.Unlock()
		if !wanted || d <= 0 {
			return wanted
		}
		time.Sleep(min(d, step))
	}
}

// Err returns nil if every call succeeded, and otherwise a BatchError.
func Err(errs []error) error {
	if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return &redisbus.BatchError{Errs: errs}
	}
	return nil
}
