package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/redisbus/redisbus/keyspace"
	"github.com/redisbus/redisbus/lock"
)

const (
	lockName  = "lock"
	lockLease = 30 * time.Second
)

// acquirer takes the lock, as one process would.
type acquirer func(context.Context) (release func())

type lockLibrary struct {
	name string
	open func(*env) acquirer
}

var (
	ourLock = lockLibrary{ourName, func(e *env) acquirer {
		locker := must(lock.New(e.client(), lock.Config{}))
		e.perRun.Cleanup(func() { check(locker.Close(ctx)) })
		return func(ctx context.Context) func() {
			lease := must(locker.Acquire(ctx, lockName))
			return func() { check(lease.Release(ctx)) }
		}
	}}
	rueidisLock = lockLibrary{"rueidislock", func(e *env) acquirer {
		locker := must(rueidislock.NewLocker(rueidislock.LockerOption{
			ClientOption: rueidis.ClientOption{InitAddress: e.addrs}, KeyMajority: 1, KeyValidity: lockLease,
		}))
		e.perRun.Cleanup(locker.Close)
		return func(ctx context.Context) func() {
			for { // under contention a waiter is now and then never woken
				attempt, cancel := context.WithTimeout(ctx, time.Second)
				if _, release, err := locker.WithContext(attempt, lockName); !errors.Is(err, context.DeadlineExceeded) {
					check(err)
					return func() { release(); cancel() }
				}
				cancel()
			}
		}
	}}
	bsmLock = lockLibrary{"bsm/redislock, 100 ms retry", func(e *env) acquirer {
		locker, options := redislock.New(e.client()), &redislock.Options{RetryStrategy: redislock.LinearBackoff(100 * time.Millisecond)}
		return func(ctx context.Context) func() {
			held := must(locker.Obtain(ctx, lockName, lockLease, options))
			return func() { check(held.Release(ctx)) }
		}
	}}
	redsyncLock = lockLibrary{"redsync", func(e *env) acquirer {
		locker := redsync.New(goredis.NewPool(e.client()))
		return func(ctx context.Context) func() {
			mutex := locker.NewMutex(lockName, redsync.WithExpiry(lockLease), redsync.WithTries(1000))
			check(mutex.LockContext(ctx))
			return func() { must(mutex.UnlockContext(ctx)) }
		}
	}}
)

func lockScenarios() []scenario {
	locks := []metric{{unit: "locks/s"}}
	return []scenario{
		{name: "lock/hand-off", server: standalone, paired: true, metrics: latency,
			contenders: []contender{ourLock.handOff(true, 0), rueidisLock.handOff(true, 1), bsmLock.handOff(true, 0), redsyncLock.handOff(true, 0)}},
		{name: "lock/hand-off, context.Background", server: standalone, paired: true, metrics: latency,
			contenders: []contender{ourLock.handOff(false, 0), rueidisLock.handOff(false, 1)}},
		{name: "lock/uncontended", server: standalone, paired: true, metrics: locks,
			contenders: []contender{ourLock.contend(1, true, 0), bsmLock.contend(1, true, 0.8), rueidisLock.contend(1, true, 0), redsyncLock.contend(1, true, 0)}},
		{name: "lock/uncontended, context.Background", server: standalone, paired: true, metrics: locks,
			contenders: []contender{ourLock.contend(1, false, 0), bsmLock.contend(1, false, 0.8)}},
		{name: "lock/8 clients contend", server: standalone, paired: true, metrics: []metric{locks[0], {"longest wait ms", true}},
			contenders: []contender{ourLock.contend(8, true, 0), rueidisLock.contend(8, true, 0), redsyncLock.contend(8, true, 0)}},
		{name: "feature/keyspace watcher behind a pipelined writer", server: standalone, metrics: []metric{{unit: "events/s"}, {"ms behind at the end", true}},
			contenders: []contender{{name: ourName, run: watching, limit: 1_000_000}}},
	}
}

func (e *env) callerContext(cancellable bool) context.Context {
	if !cancellable {
		return ctx
	}
	caller, cancel := context.WithCancel(ctx)
	e.perRun.Cleanup(cancel)
	return caller
}

// handOff times from the start of a release until a waiter in another client has the lock.
func (lib lockLibrary) handOff(cancellable bool, target float64) contender {
	return contender{name: lib.name, target: target, run: func(e *env, _ int) []float64 {
		holder, waiter := lib.open(e), lib.open(e)
		ctx := e.callerContext(cancellable)
		var took []time.Duration
		for begun := time.Now(); len(took) < 200 && time.Since(begun) < time.Second; {
			release, acquired := holder(ctx), make(chan time.Time)
			go func() {
				release, at := waiter(ctx), time.Now()
				release()
				acquired <- at
			}()
			time.Sleep(3 * time.Millisecond)
			start := time.Now()
			release()
			took = append(took, (<-acquired).Sub(start))
		}
		return percentiles(took)
	}}
}

// contend has clients take the lock over and over, and checks that no two are inside.
func (lib lockLibrary) contend(clients int, cancellable bool, target float64) contender {
	return contender{name: lib.name, target: target, run: func(e *env, _ int) []float64 {
		caller := e.callerContext(cancellable)
		var (
			group   sync.WaitGroup
			inside  atomic.Bool
			taken   atomic.Int64
			longest atomic.Int64
		)
		start := time.Now()
		for range clients {
			acquire := lib.open(e)
			group.Go(func() {
				for asked := time.Now(); asked.Sub(start) < *duration; asked = time.Now() {
					release := acquire(caller)
					if inside.Swap(true) {
						panic(lib.name + " let two holders in")
					}
					longest.Store(max(longest.Load(), int64(time.Since(asked))))
					if time.Since(start) < *duration {
						taken.Add(1)
					}
					inside.Store(false)
					release()
				}
			})
		}
		group.Wait()
		return []float64{float64(taken.Load()) / duration.Seconds(), float64(longest.Load()) / float64(time.Millisecond)}
	}}
}

func watching(e *env, n int) []float64 {
	rdb, c := e.client(), expect(load{copies: 1}, n)
	watcher := must(keyspace.Watch(ctx, rdb, func(context.Context, keyspace.Event) error {
		c.handled()
		return nil
	}, keyspace.Config{Enable: true, Events: []keyspace.EventType{keyspace.Set}}))
	var written time.Time
	speed := perSecond(n, func() {
		for left := n; left > 0; left -= batchSize {
			pipe := rdb.Pipeline()
			for range min(left, batchSize) {
				pipe.Set(ctx, "key", "value", 0)
			}
			must(pipe.Exec(ctx))
		}
		written = time.Now()
		c.wait()
	})
	behind := time.Since(written)
	c.finish(system{}, func() { check(watcher.Close(ctx)) })
	return []float64{speed, float64(behind) / float64(time.Millisecond)}
}
