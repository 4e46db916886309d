package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/queue"
)

type Email struct {
	To string `json:"to"`
}

type Paid struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

// embedded returns a client of an embedded server, a context, and a way to end
// the context. The last result cleans up.
func embedded() (*redis.Client, context.Context, context.CancelFunc, func()) {
	server := must(miniredis.Run())
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	ctx, stop := context.WithCancel(context.Background())
	return rdb, ctx, stop, func() {
		stop()
		check(rdb.Close())
		server.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func Example() {
	rdb, ctx, stop, cleanUp := embedded()
	defer cleanUp()

	emails, err := queue.New[Email](rdb, "emails", queue.Config{})
	check(err)
	_, err = emails.Enqueue(ctx, Email{To: "ops@example.com"})
	check(err)

	err = emails.Work(ctx, func(ctx context.Context, m *redisbus.Message[Email]) error {
		if m.Payload.To == "" {
			return queue.Permanent(errors.New("no recipient"))
		}
		fmt.Println("sending to", m.Payload.To)
		stop() // Work returns once ctx ends and the handlers have finished
		return nil
	}, queue.WorkerConfig{Concurrency: 8})
	check(err)
	// Output: sending to ops@example.com
}

func ExampleFanout() {
	rdb, ctx, stop, cleanUp := embedded()
	defer cleanUp()
	ship := func(_ context.Context, m *redisbus.Message[Paid]) error {
		fmt.Println("shipping", m.Payload.Order)
		stop()
		return nil
	}

	paid := must(queue.NewFanout[Paid](rdb, "paid", queue.Config{}))
	inventory := must(paid.Group(ctx, "inventory")) // each group gets every event,
	points := must(paid.Group(ctx, "points"))       // even while its service is down

	must(paid.Publish(ctx, Paid{Order: "A-1", Cents: 1250}))

	// ship is a func(context.Context, *redisbus.Message[Paid]) error.
	check(inventory.Work(ctx, ship, queue.WorkerConfig{}))

	fmt.Println("waiting for points:", must(points.Stats(context.Background())).Ready)
	// Output:
	// shipping A-1
	// waiting for points: 1
}

func ExampleQueue_Cancel() {
	rdb, ctx, _, cleanUp := embedded()
	defer cleanUp()
	deadlines := must(queue.New[string](rdb, "deadlines", queue.Config{}))

	must(deadlines.Enqueue(ctx, "A-1", queue.ID("A-1"), queue.Delay(15*time.Minute)))
	_, err := deadlines.Enqueue(ctx, "A-1", queue.ID("A-1"))
	fmt.Println(errors.Is(err, queue.ErrDuplicate))

	fmt.Println(must(deadlines.Cancel(ctx, "A-1")))
	// Output:
	// true
	// cancelled
}

func ExampleQueue_Fetch() {
	rdb, ctx, _, cleanUp := embedded()
	defer cleanUp()
	emails := must(queue.New[Email](rdb, "emails", queue.Config{}))
	must(emails.Enqueue(ctx, Email{To: "ops@example.com"}))

	job := must(emails.Fetch(ctx))
	fmt.Println(job.Payload.To, job.Attempt)
	check(job.Done(ctx, nil))
	// Output: ops@example.com 1
}

func ExamplePool() {
	rdb, ctx, stop, cleanUp := embedded()
	defer cleanUp()
	payments := must(queue.New[Paid](rdb, "payments", queue.Config{}))
	emails := must(queue.New[Email](rdb, "emails", queue.Config{RateLimit: 50}))
	must(payments.Enqueue(ctx, Paid{Order: "A-1"}, queue.Key("A-1")))
	book := func(_ context.Context, m *redisbus.Message[Paid]) error {
		fmt.Println("booking", m.Key)
		stop()
		return nil
	}
	send := func(context.Context, *redisbus.Message[Email]) error { return nil }

	pool := must(queue.NewPool(queue.WorkerConfig{Concurrency: 32},
		payments.Bind(book, queue.Weight(4)),
		emails.Bind(send, queue.MaxConcurrency(8)),
	))
	check(pool.Run(ctx))
	// Output: booking A-1
}

func ExampleAdmin() {
	rdb, ctx, _, cleanUp := embedded()
	defer cleanUp()
	emails := must(queue.New[Email](rdb, "emails", queue.Config{Logger: zap.NewNop()}))
	must(emails.Enqueue(ctx, Email{}, queue.ID("welcome-7")))
	check(must(emails.Fetch(ctx)).Done(ctx, queue.Permanent(errors.New("no recipient"))))

	admin := must(queue.NewAdmin(rdb, "emails"))
	dead, _, err := admin.Jobs(ctx, queue.Dead, "", 100)
	check(err)
	for _, job := range dead {
		fmt.Printf("%s %s: %s\n", job.ID, job.Payload, job.LastError)
		check(admin.Redrive(ctx, job.ID))
	}
	// Output: welcome-7 {"to":""}: no recipient
}
