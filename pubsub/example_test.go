package pubsub_test

import (
	"context"
	"fmt"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/pubsub"
)

type Payment struct {
	OrderID string `json:"order_id"`
	Cents   int64  `json:"cents"`
}

func Example() {
	ctx := context.Background()
	rdb, stop := demoRedis()
	defer stop()
	handled := make(chan struct{})
	onPayment := func(ctx context.Context, m *redisbus.Message[Payment]) error {
		fmt.Println(m.Source, m.Payload.OrderID, m.Payload.Cents)
		close(handled)
		return nil
	}

	container, err := pubsub.NewContainer(rdb, pubsub.ContainerConfig{})
	check(err)
	defer container.Close(ctx)
	_, err = container.Subscribe(ctx, pubsub.Patterns("pay*"), pubsub.Adapt(onPayment))
	check(err)

	payments, err := pubsub.NewPublisher[Payment](rdb, pubsub.PublisherConfig{})
	check(err)
	receivers, err := payments.Publish(ctx, "pay_result", Payment{OrderID: "A-1", Cents: 1250})
	check(err)

	<-handled
	fmt.Println("receivers:", receivers)
	// Output:
	// pay_result A-1 1250
	// receivers: 1
}

// cache forgets a key when its name is published, and all keys after a gap.
type cache struct {
	pubsub.NopListener
	entries map[string]string
}

func (c *cache) OnMessage(ctx context.Context, m pubsub.Message) error {
	delete(c.entries, m.Payload)
	return nil
}

func (c *cache) OnGap(ctx context.Context, gap redisbus.Gap) {
	clear(c.entries)
}

func ExampleListener() {
	ctx := context.Background()
	rdb, stop := demoRedis()
	defer stop()
	container, err := pubsub.NewContainer(rdb, pubsub.ContainerConfig{})
	check(err)
	defer container.Close(ctx)

	sub, err := container.Subscribe(ctx, pubsub.Channels("stale:prices"), &cache{})
	check(err)
	check(sub.Add(ctx, pubsub.Channels("stale:stock", "stale:users")))
	check(sub.Remove(ctx, pubsub.Channels("stale:prices")))
	fmt.Println(sub.Topics()[0].Names)
	// Output: [stale:stock stale:users]
}

func ExampleHeader() {
	ctx := context.Background()
	rdb, stop := demoRedis()
	defer stop()
	container, err := pubsub.NewContainer(rdb, pubsub.ContainerConfig{})
	check(err)
	defer container.Close(ctx)
	tenants := make(chan string)
	_, err = container.Subscribe(ctx, pubsub.Channels("news"), pubsub.Adapt(func(ctx context.Context, m *redisbus.Message[string]) error {
		tenants <- m.Headers["tenant"]
		return nil
	}))
	check(err)

	news, err := pubsub.NewPublisher[string](rdb, pubsub.PublisherConfig{Headers: true})
	check(err)
	_, err = news.Publish(ctx, "news", "we are open", pubsub.Header("tenant", "acme"))
	check(err)

	fmt.Println(<-tenants)
	// Output: acme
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
