package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
)

// track counts a task in or out, for Close to wait for.
func (l *Locker) track(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tasks += change; l.tasks == 0 {
		l.idle.Broadcast()
	}
}

// background runs a task that nobody waits for but Close.
func (l *Locker) background(task func()) {
	l.track(+1)
	go func() {
		defer l.track(-1)
		task()
	}()
}

// finish sees a task that is safe to repeat to its end: if ctx cuts it short,
// it starts again in the background.
func (l *Locker) finish(ctx context.Context, task func(context.Context) error) error {
	l.track(+1)
	defer l.track(-1)
	err := task(ctx)
	if !cutShort(ctx, err) {
		return err
	}
	l.background(func() { _ = task(context.WithoutCancel(ctx)) })
	return fmt.Errorf("it goes on in the background: %w", ctx.Err())
}

// persist repeats an attempt that time may cure, until a deadline. Once the
// Locker is closed it makes just one more. If ctx ends, that is its error.
func (l *Locker) persist(ctx context.Context, deadline time.Time, attempt func() error) error {
	for failures := 1; ; failures++ {
		last := l.closing.Err() != nil
		err := attempt()
		switch {
		case !topology.Transient(err):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case last, time.Now().After(deadline):
			return err
		}
		select {
		case <-time.After(backoff.Reconnect(failures)):
		case <-l.closing.Done():
		case <-ctx.Done():
		}
	}
}

// cutShort reports whether err is the end of ctx.
func cutShort(ctx context.Context, err error) bool {
	return err != nil && errors.Is(err, ctx.Err())
}
