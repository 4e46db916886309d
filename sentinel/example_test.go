package sentinel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/sentinel"
)

func ExampleDiscover() {
	server, err := miniredis.Run()
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	ctx, rdb := context.Background(), redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	heard := make(chan struct{})

	discovery, err := sentinel.Discover(ctx, rdb, sentinel.DiscoveryConfig{
		OnHello: func(context.Context, sentinel.Hello) error { close(heard); return nil },
	})
	if err != nil {
		log.Panic(err)
	}
	defer discovery.Close(ctx)

	// A sentinel would send this every two seconds.
	server.Publish("__sentinel__:hello", "10.0.0.5,26379,9f2c,3,mymaster,10.0.0.1,6379,3")
	<-heard

	for _, peer := range discovery.Sentinels() {
		fmt.Println(peer.Addr, "finds", peer.Master, "at", peer.MasterAddr)
	}
	// Output: 10.0.0.5:26379 finds mymaster at 10.0.0.1:6379
}
