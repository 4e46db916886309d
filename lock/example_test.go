package lock_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/lock"
)

func Example() {
	ctx := context.Background()
	rdb, stop := demoRedis()
	defer stop()

	locker, err := lock.New(rdb, lock.Config{})
	check(err)
	defer locker.Close(ctx)

	err = locker.Do(ctx, "stock:42", func(ctx context.Context) error {
		fmt.Println("only one process is here")
		return nil // ctx ends if the lock is about to be lost
	})
	check(err)
	// Output: only one process is here
}

func ExampleLocker_Acquire() {
	ctx := context.Background()
	rdb, stop := demoRedis()
	defer stop()
	locker, err := lock.New(rdb, lock.Config{Fencing: true})
	check(err)
	defer locker.Close(ctx)

	lease, err := locker.Acquire(ctx, "report")
	check(err)
	fmt.Println("token:", lease.Token())

	_, err = locker.TryAcquire(ctx, "report")
	fmt.Println("others are kept out:", errors.Is(err, lock.ErrHeld))

	again, err := locker.Acquire(lease.Context(), "report") // re-enters
	check(err)
	check(again.Release(ctx))
	check(lease.Release(ctx))
	// Output:
	// token: 1
	// others are kept out: true
}

// demoRedis starts an embedded server.
func demoRedis() (rdb *redis.Client, stop func()) {
	server, err := miniredis.Run()
	check(err)
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	return rdb, func() { _ = rdb.Close(); server.Close() }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
