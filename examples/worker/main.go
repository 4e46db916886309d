// Worker prints the jobs of one queue until it is interrupted. Give it one with
//
//	redis-cli LPUSH demo:mq:test "Hello World"
//
// It uses the Redis at $REDIS_URL, or else the one on localhost.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/queue"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options, err := redis.ParseURL(cmp.Or(os.Getenv("REDIS_URL"), "redis://localhost:6379"))
	if err != nil {
		return err
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()

	q, err := queue.New[string](rdb, "demo:mq:test", queue.Config{})
	if err != nil {
		return err
	}
	return q.Work(ctx, func(_ context.Context, m *redisbus.Message[string]) error {
		fmt.Printf("job %s: %q\n", m.ID, m.Payload)
		return nil
	}, queue.WorkerConfig{})
}
