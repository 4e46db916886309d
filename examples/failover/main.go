// Failover prints what the sentinels named on its command line report, until it
// is interrupted:
//
//	go run ./examples/failover localhost:26379 localhost:26380 localhost:26381
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/redisbus/redisbus/sentinel"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(addrs []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	watcher, err := sentinel.Watch(ctx, addrs, func(_ context.Context, e sentinel.Event) error {
		switch e.Type {
		case sentinel.SwitchMaster:
			fmt.Printf("%q moved from %s to %s\n", e.Master, e.OldAddr, e.Addr)
		case sentinel.SDown:
			fmt.Printf("%s finds the %s at %s down\n", e.Sentinel, e.Role, e.Addr)
		}
		return nil
	}, sentinel.Config{Password: os.Getenv("SENTINEL_PASSWORD")})
	if err != nil {
		return err
	}
	fmt.Println("watching", addrs)
	<-ctx.Done()
	return watcher.Close(context.Background())
}
