// Listener prints the payments published to any channel that starts with
// "pay", until it is interrupted. With it running, try:
//
//	redis-cli PUBLISH pay_result '{"order_id":"A-1","cents":1250}'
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
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/pubsub"
)

// Payment is what the publisher sends, as JSON.
type Payment struct {
	OrderID string `json:"order_id"`
	Cents   int64  `json:"cents"`
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	options, err := redis.ParseURL(cmp.Or(os.Getenv("REDIS_URL"), "redis://localhost:6379"))
	if err != nil {
		return err
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()

	container, err := pubsub.NewContainer(rdb, pubsub.ContainerConfig{})
	if err != nil {
		return err
	}
	if _, err := container.Subscribe(ctx, pubsub.Patterns("pay*"), pubsub.Adapt(printPayment)); err != nil {
		return err
	}
	fmt.Println("listening to pay*")
	<-ctx.Done()

	grace, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return container.Close(grace)
}

func printPayment(_ context.Context, m *redisbus.Message[Payment]) error {
	fmt.Printf("%q: order %q paid %d cents\n", m.Source, m.Payload.OrderID, m.Payload.Cents)
	return nil
}
