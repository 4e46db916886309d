package busotel_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/busotel"
	"github.com/redisbus/redisbus/queue"
)

type Order struct{ ID string }

func serve(ctx context.Context, rdb redis.UniversalClient, reserve, notify redisbus.Handler[Order], dead func(context.Context, queue.JobInfo)) error {
	tel := busotel.New(busotel.Config{})
	orders, err := queue.NewFanout[Order](rdb, "orders", tel.Queue(queue.Config{MaxAttempts: 2}))
	if err != nil {
		return err
	}
	stock, err := orders.Group(ctx, "stock")
	if err != nil {
		return err
	}
	mail, err := orders.Group(ctx, "mail")
	if err != nil {
		return err
	}
	if _, err := orders.Publish(ctx, Order{ID: "A-1"}, queue.Delay(50*time.Millisecond)); err != nil {
		return err
	}
	pool, err := queue.NewPool(tel.Worker(queue.WorkerConfig{OnDead: dead}), stock.Bind(reserve), mail.Bind(notify))
	if err != nil {
		return err
	}
	return pool.Run(ctx)
}

func Example_service() {
	rdb, _, _, closeAll := embedded()
	defer closeAll()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	reserved := make(chan string, 1)
	reserve := func(_ context.Context, m *redisbus.Message[Order]) error {
		reserved <- m.Payload.ID
		return nil
	}
	notify := func(context.Context, *redisbus.Message[Order]) error { return errors.New("mail is down") }
	dead := func(_ context.Context, job queue.JobInfo) {
		fmt.Println("reserved", <-reserved)
		fmt.Println(job.Queue, "gave up after", job.Attempts, "attempts:", job.LastError)
		stop()
	}
	fmt.Println(serve(ctx, rdb, reserve, notify, dead))
	// Output:
	// reserved A-1
	// {orders}:mail gave up after 2 attempts: mail is down
	// <nil>
}
