package queue

import (
	"cmp"
	"errors"
	"time"

	"github.com/redisbus/redisbus/internal/store"
	"github.com/redisbus/redisbus/internal/worker"
)

// Reasons for which a job is refused. It was not added.
var (
	// ErrDuplicate means that a job with the same [ID] is live, or ended less
	// than Config.DedupWindow ago.
	ErrDuplicate = store.ErrDuplicate
	// ErrFull means that Config.MaxLen jobs are waiting.
	ErrFull = store.ErrFull
	// ErrNoGroups means that a fan-out has no group to keep the event.
	ErrNoGroups = store.ErrNoGroups
)

// Causes with which a handler's context ends; see [context.Cause].
var (
	// ErrShutdown means that the grace period is over. The job goes back
	// without spending an attempt.
	ErrShutdown = worker.ErrShutdown
	// ErrLeaseLost means that the worker was cut off from Redis for so long
	// that another may take the job.
	ErrLeaseLost = worker.ErrLeaseLost
	// ErrTimeout means that Config.Timeout has passed. It matches
	// [context.DeadlineExceeded].
	ErrTimeout = worker.ErrTimeout
)

// ErrNotFound means that no dead letter has the given ID.
var ErrNotFound = errors.New("no such dead letter")

var errNoReason = errors.New("the handler gave no reason")

// Permanent wraps a handler's error so that the job is dead-lettered at once.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &worker.RetryError{Err: err, Permanent: true}
}

// RetryAfter wraps a handler's error so that the next attempt comes after d
// instead of the usual backoff. It still counts towards Config.MaxAttempts,
// and it retries even if err is nil.
func RetryAfter(d time.Duration, err error) error {
	return &worker.RetryError{Err: cmp.Or(err, errNoReason), After: d}
}
