// Package invoke calls code that the library does not control: users'
// functions, which may panic, and go-redis, which ignores cancellation.
package invoke

import (
	"context"
	"fmt"
	"runtime/debug"
)

// Recover turns a panic into an error with its stack. Defer it.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
	}
}

// Safely calls fn and returns its panic, if any, as an error.
func Safely(fn func()) (err error) {
	defer Recover(&err)
	fn()
	return nil
}

// Ended is a context that has ended, for a call that must not wait.
var Ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Await returns fn's result, or ctx's error as soon as ctx ends. In that case
// fn finishes in the background, so it must end by itself.
func Await[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	if ctx.Done() == nil {
		return fn()
	}
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	var (
		value T
		done  = make(chan error, 1)
	)
	go func() {
		var err error
		value, err = fn()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
