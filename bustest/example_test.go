package bustest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/bustest"
	"github.com/redisbus/redisbus/queue"
)

// standIn is the *testing.T that an example lacks. Its Fatalf panics.
type standIn struct{ cleanups []func() }

func (*standIn) Helper()                           {}
func (*standIn) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *standIn) Cleanup(fn func())               { t.cleanups = append(t.cleanups, fn) }

func (t *standIn) end() {
	for _, fn := range slices.Backward(t.cleanups) {
		fn()
	}
}

func Example() {
	t := new(standIn)
	defer t.end()

	bus := bustest.New(t)
	reminders, err := queue.New[string](bus.Client, "reminders", queue.Config{})
	if err != nil {
		panic(err)
	}
	if _, err := reminders.Enqueue(context.Background(), "ada", queue.Delay(24*time.Hour)); err != nil {
		panic(err)
	}
	fmt.Println("enqueued:", bustest.Enqueued(bus, reminders))

	remind := func(_ context.Context, m *redisbus.Message[string]) error {
		fmt.Println("attempt", m.Attempt, "for", m.Payload)
		if m.Attempt == 1 {
			return queue.RetryAfter(time.Hour, errors.New("the mailbox is full"))
		}
		return nil
	}
	bus.Advance(24 * time.Hour)
	bustest.Drain(bus, reminders, remind)
	bus.Advance(time.Hour)
	fmt.Println("done:", bustest.Drain(bus, reminders, remind).Done)
	// Output:
	// enqueued: [ada]
	// attempt 1 for ada
	// attempt 2 for ada
	// done: 1
}
