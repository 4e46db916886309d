package redistest

import (
	"context"
	"errors"
	"time"
)

const (
	// patience bounds every wait. Only a failing test spends it, so it is
	// sized for an overloaded machine.
	patience     = 45 * time.Second
	pollInterval = 10 * time.Millisecond
)

var errNotYet = errors.New("still false")

// Context returns a context that ends with the test, or after a minute.
func Context(t TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// Receive returns the next value from ch, or the zero value once ch is closed.
// It fails the test if neither comes.
func Receive[T any](t TB, ch <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-ch:
	case <-time.After(patience):
		t.Fatalf("redistest: received no %T in %v", v, patience)
	}
	return v
}

// Eventually polls cond, in the caller's goroutine, until it holds. It fails
// the test, naming what it waited for, if that never happens.
func Eventually(t TB, what string, cond func() bool) {
	t.Helper()
	await(t, what, func() error {
		if !cond() {
			return errNotYet
		}
		return nil
	})
}

// await polls check until it returns nil, or fails the test with its last error.
func await(t TB, what string, check func() error) {
	t.Helper()
	must(t, poll(patience, check), "gave up waiting for "+what)
}

// poll repeats check until it returns nil or limit has passed, and returns its
// last result.
func poll(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pollInterval)
	}
}
