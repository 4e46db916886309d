package redisbus_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/redisbus/redisbus"
)

// One Middleware fits every payload type, on queues and on pub/sub.
func ExampleMiddleware() {
	var logFailures redisbus.Middleware = func(ctx context.Context, m *redisbus.Meta, next func(context.Context) error) error {
		err := next(ctx)
		if err != nil {
			fmt.Printf("%s failed on attempt %d: %v\n", m.Source, m.Attempt, err)
		}
		return err
	}

	_ = logFailures(context.Background(), &redisbus.Meta{Source: "emails", Attempt: 2}, func(context.Context) error {
		return errors.New("mailbox full")
	})
	// Output: emails failed on attempt 2: mailbox full
}

func ExampleBatchError() {
	var err error = &redisbus.BatchError{Errs: []error{nil, redisbus.ErrTooLarge, nil}}

	fmt.Println(err)
	fmt.Println(errors.Is(err, redisbus.ErrTooLarge))
	// Output:
	// 1 of 3 messages failed, the first at index 1: message too large
	// true
}
