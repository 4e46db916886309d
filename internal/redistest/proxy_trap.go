package redistest

import (
	"bytes"
	"slices"
	"sync"
	"time"
)

const (
	// overlap is how much of earlier requests is kept, to find a match that
	// spans two reads.
	overlap = 256

	// requestLull is the pause that marks the end of a pipeline, whose first
	// replies can come before its last requests have been sent.
	requestLull = 25 * time.Millisecond
)

// trap is one reply to lose.
type trap struct {
	match  []byte // in lower case
	fault  func(*link)
	sprung chan struct{}
}

// traps holds those that wait for a request, oldest first.
type traps struct {
	mu      sync.Mutex
	waiting []*trap
}

func (ts *traps) set(match string, fault func(*link)) <-chan struct{} {
	t := &trap{match: bytes.ToLower([]byte(match)), fault: fault, sprung: make(chan struct{})}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.waiting = append(ts.waiting, t)
	return t.sprung
}

func (ts *traps) putBack(t *trap) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.waiting = slices.Insert(ts.waiting, 0, t)
}

// take removes and returns a trap whose match ends in data, or returns nil.
func (ts *traps) take(earlier, data []byte) *trap {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for i, t := range ts.waiting {
		text := slices.Concat(tail(earlier, len(t.match)-1), data)
		if bytes.Contains(bytes.ToLower(text), t.match) {
			ts.waiting = slices.Delete(ts.waiting, i, i+1)
			return t
		}
	}
	return nil
}

// ambush follows a trap on one link, from the request to the fault.
type ambush struct {
	link *link

	mu      sync.Mutex
	earlier []byte      // the end of the requests so far
	trap    *trap       // set once a request has matched
	lull    *time.Timer // set once its reply has been dropped
}

func (a *ambush) passRequest(data []byte) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.trap == nil:
		a.trap = a.link.proxy.traps.take(a.earlier, data)
		a.earlier = tail(append(a.earlier, tail(data, overlap)...), overlap)
	case a.lull != nil && a.lull.Stop():
		a.lull.Reset(requestLull)
	}
	return true
}

func (a *ambush) passReply(data []byte) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch t := a.trap; {
	case t == nil:
		return true
	case a.lull != nil:
		return false
	case bytes.Contains(data, []byte("-NOSCRIPT")):
		a.link.proxy.traps.putBack(t)
		a.trap = nil
		return true
	default:
		a.lull = time.AfterFunc(requestLull, func() {
			t.fault(a.link)
			close(t.sprung)
		})
		return false
	}
}

// abandon gives back a trap whose link ended before the reply came.
func (a *ambush) abandon() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.trap != nil && a.lull == nil {
		a.link.proxy.traps.putBack(a.trap)
	}
}

// tail returns at most the last n bytes of b.
func tail(b []byte, n int) []byte {
	return b[len(b)-min(len(b), max(n, 0)):]
}
