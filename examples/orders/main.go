// Orders is a small shop on redisbus. Payment publishes pay_result events;
// inventory and points each get every one, through an outage and retries; a
// live listener follows along; and an order that is not paid in time is
// cancelled. It exits with an error unless the books balance.
//
//	go run ./examples/orders [-orders N] [-redis URL]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

func main() {
	orders := flag.Int("orders", 200, "how many orders to place")
	url := flag.String("redis", "", "the URL of a server or of any Cluster node (default $REDIS_URL, or else an embedded server)")
	flag.Parse()
	if err := run(*orders, cmp.Or(*url, os.Getenv("REDIS_URL"))); err != nil {
		log.Fatal(err)
	}
}

func run(orders int, url string) error {
	if orders < 1 {
		return errors.New("-orders must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	if url == "" {
		embedded, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer embedded.Close()
		url = "redis://" + embedded.Addr()
	}
	rdb, err := connect(ctx, url)
	if err != nil {
		return err
	}
	defer rdb.Close()
	return trade(ctx, rdb, orders, os.Stdout)
}

// connect returns the kind of client that the server at url needs.
func connect(ctx context.Context, url string) (redis.UniversalClient, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, errors.New("the Redis URL must look like redis://[user:password@]host:port")
	}
	rdb := redis.NewClient(options)
	if err := rdb.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(err, rdb.Close())
	}
	if rdb.InfoMap(ctx, "cluster").Item("Cluster", "cluster_enabled") != "1" {
		return rdb, nil
	}
	cluster, err := redis.ParseClusterURL(url)
	if err = errors.Join(err, rdb.Close()); err != nil {
		return nil, err
	}
	return redis.NewClusterClient(cluster), nil
}
