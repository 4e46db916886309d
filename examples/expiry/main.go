// Expiry stores three sessions that last a moment, and prints each as Redis
// expires it. It needs a real Redis, at $REDIS_URL or else on localhost, and
// turns on that server's expiry events.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/keyspace"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	options, err := redis.ParseURL(cmp.Or(os.Getenv("REDIS_URL"), "redis://localhost:6379"))
	if err != nil {
		return err
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()

	onExpiry := func(_ context.Context, e keyspace.Event) error {
		fmt.Printf("%q %s\n", e.Key, e.Type)
		return nil
	}
	watcher, err := keyspace.Watch(ctx, rdb, onExpiry, keyspace.Config{
		Keys:   "demo:session:*",
		Events: []keyspace.EventType{keyspace.Expired},
		Enable: true,
		OnGap:  func(gap redisbus.Gap) { fmt.Println("events were missed:", gap.Cause) },
	})
	if err != nil {
		return err
	}
	defer watcher.Close(ctx)

	for _, user := range []string{"ada", "bo", "cy"} {
		if err := rdb.Set(ctx, "demo:session:"+user, "signed in", 100*time.Millisecond).Err(); err != nil {
			return err
		}
	}
	time.Sleep(time.Second)
	return nil
}
