package lock

import (
	"context"
	"time"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
)

// ended is a context that has ended, which makes a Close not wait.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// track counts a task in or out, for Close to wait for.
func (l *Locker) track(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tasks += change; l.tasks == 0 {
		l.idle.Broadcast()
	}
}

// finish runs task to its end, even if the caller has left or never waited. It
// returns false if ctx ended before that.
func (l *Locker) finish(ctx context.Context, task func()) (finished bool) {
	l.track(+1)
	if ctx.Done() == nil {
		defer l.track(-1)
		task()
		return true
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer l.track(-1)
		task()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// persist repeats an attempt that time may cure, until a deadline. Once the
// Locker is closed it makes just one more.
func (l *Locker) persist(deadline time.Time, attempt func() error) error {
	for failures := 1; ; failures++ {
		last := l.closing.Err() != nil
		err := attempt()
		if !topology.Transient(err) || last || time.Now().After(deadline) {
			return err
		}
		backoff.Sleep(l.closing, backoff.Reconnect(failures))
	}
}
