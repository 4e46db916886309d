package lock

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/subscriber"
)

// fallbackInterval is how often a waiter tries unprompted, for a lock that was
// freed without a message.
const fallbackInterval = 2 * time.Second

// lingerTime is how long, at most, an empty line stays subscribed, since a lock
// that was contended is likely to be so again.
const lingerTime = time.Second

// line is the callers in this process who wait for one lock. Only the first of
// them talks to Redis, so a release costs one attempt for each process.
type line struct {
	waiters int           // the Locker's lock guards it
	linger  *time.Timer   // runs disband
	turn    chan struct{} // full while a waiter is first; the rest queue to send
	wake    chan struct{} // full if the lock may have been freed since the last attempt

	// These belong to the first waiter.
	sub     *subscriber.Subscription
	nextTry time.Time
}

func (l *Locker) hasWaiters(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	ln := l.lines[name]
	return ln != nil && ln.waiters > 0
}

func (l *Locker) join(name string) *line {
	l.mu.Lock()
	defer l.mu.Unlock()
	ln := l.lines[name]
	if ln == nil {
		ln = &line{turn: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
		ln.linger = time.AfterFunc(l.linger, func() { l.disband(name, ln) })
		l.lines[name] = ln
	}
	ln.waiters++
	return ln
}

func (l *Locker) leave(ln *line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ln.waiters--; ln.waiters == 0 {
		ln.nextTry = time.Time{} // it will be out of date when the next waiter comes
	}
}

// disband ends a line if it is empty, and else looks again later.
func (l *Locker) disband(name string, ln *line) {
	l.mu.Lock()
	empty := ln.waiters == 0
	if empty {
		delete(l.lines, name)
	} else {
		ln.linger.Reset(l.linger)
	}
	l.mu.Unlock()
	if empty && ln.sub != nil {
		_ = ln.sub.Close(invoke.Ended) // it can drop only wake-ups
	}
}

// wait queues for a lock, and tries whenever it may have been freed.
func (l *Locker) wait(ctx context.Context, c *claim) (*Lease, error) {
	ln := l.join(c.name)
	defer l.leave(ln)
	select {
	case ln.turn <- struct{}{}:
		defer func() { <-ln.turn }()
	case <-ctx.Done():
	}
	for l.interruption(ctx) == nil {
		if ln.sub == nil {
			l.listen(ctx, c.name, ln)
		}
		if !ln.sleep(ctx) {
			break
		}
		lease, err := c.try(ctx, acquirePatience)
		switch {
		case err == nil: // so the next in line need not ask
			ln.nextTry = time.Now().Add(min(l.fallback, l.cfg.Lease))
			return lease, nil
		case !errors.Is(err, ErrHeld):
			return nil, err
		}
		ln.nextTry = time.Now().Add(min(l.fallback, c.left))
	}
	return nil, l.interruption(ctx)
}

// sleep returns true when an attempt is due. One stays due until it is
// answered, so a waiter who gives up takes no wake-up along.
func (ln *line) sleep(ctx context.Context) bool {
	if rest := time.Until(ln.nextTry); rest > 0 {
		select {
		case <-ln.wake:
		case <-time.After(rest):
		case <-ctx.Done():
			return false
		}
	}
	select {
	case <-ln.wake: // the attempt answers it too
	default:
	}
	ln.nextTry = time.Time{}
	return true
}

// listen subscribes to a lock's releases, and makes an attempt due, since one
// may have come just before.
func (l *Locker) listen(ctx context.Context, name string, ln *line) {
	names := subscriber.Names(subscriber.Channel, channelOf(name))
	if l.sharded(name) && !l.noShards.Load() {
		names = append(names, subscriber.Name{Kind: subscriber.Shard, Text: channelOf(name)})
	}
	var err error
	ln.sub, err = l.hub.Subscribe(ctx, names, subscriber.Options{
		Wake: ln.wake,
		Wait: l.fallback,
	})
	switch {
	case err == nil:
		ln.nextTry = time.Time{}
	case errors.Is(err, subscriber.ErrNoShards):
		l.noShards.Store(true)
		l.listen(ctx, name, ln)
	case l.interruption(ctx) == nil:
		l.cfg.Logger.Warn("cannot hear a lock's releases, so waiting on a timer", zap.String("lock", name), zap.Error(err))
	}
}
