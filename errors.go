package redisbus

import (
	"errors"
	"fmt"
)

var (
	// ErrTooLarge means that a payload or its headers exceed the limit.
	ErrTooLarge = errors.New("message too large")

	// ErrOutcomeUnknown means that a send may or may not have happened.
	ErrOutcomeUnknown = errors.New("the send may or may not have happened")

	// ErrClosed means that a container, subscription, watcher or locker has been closed.
	ErrClosed = errors.New("already closed")
)

// BatchError is returned when some of a batch was not sent. [errors.Is] and
// [errors.As] look at every entry.
type BatchError struct {
	// Errs has one entry an input, nil where it succeeded.
	Errs []error
}

// Error counts the failures and describes the first.
func (e *BatchError) Error() string {
	for i, err := range e.Errs {
		if err != nil {
			return fmt.Sprintf("%d of %d messages failed, the first at index %d: %v", len(e.Unwrap()), len(e.Errs), i, err)
		}
	}
	return "no message failed"
}

// Unwrap returns the entries that are not nil.
func (e *BatchError) Unwrap() []error {
	var failed []error
	for _, err := range e.Errs {
		if err != nil {
			failed = append(failed, err)
		}
	}
	return failed
}
