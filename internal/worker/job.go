package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/store"
)

// The causes with which a handler's context ends.
var (
	ErrShutdown  = errors.New("the worker is shutting down")
	ErrLeaseLost = errors.New("the worker lost its lease, so the job may run elsewhere")
	ErrTimeout   = fmt.Errorf("the job ran past its Timeout: %w", context.DeadlineExceeded)
)

// ErrDeclined is what a Handler returns to give a job back unspent.
var ErrDeclined = errors.New("the job was not taken")

// errGoexit stands for a handler that ended its goroutine, as t.FailNow does.
var errGoexit = errors.New("the handler called runtime.Goexit")

// maxCrashes is how many crashes make a job a dead letter. Those after
// store.SuspectAfter happened while it was on trial.
const maxCrashes = store.SuspectAfter + 2

// Job is a job as the engine sees it.
type Job struct {
	envelope.Header
	Payload string
}

// Queue is a queue with its handler and the rules for its jobs.
type Queue struct {
	Store *store.Store
	// Handle must not panic, nor keep the Job.
	Handle      func(context.Context, *Job) error
	MaxAttempts int
	Backoff     func(attempt int) time.Duration
	Timeout     time.Duration
	RateLimit   float64
	MaxDead     int
	Weight      int
	Limit       int // on the jobs that run at once, or 0
}

// RetryError is how a handler says whether and when to retry its job.
type RetryError struct {
	Err       error
	Permanent bool
	After     time.Duration // the delay before the retry, unless permanent
}

func (r *RetryError) Error() string { return r.Err.Error() }
func (r *RetryError) Unwrap() error { return r.Err }

// outcome is a verdict with what it needs.
type outcome struct {
	verdict store.Verdict
	delay   time.Duration
	reason  error
}

func (o outcome) isDeath() bool {
	return o.verdict == store.Fail || o.verdict == store.Condemn || o.verdict == store.Reject
}

// run calls the handler, and decides what its result means.
func (q *Queue) run(ctx context.Context, job *Job) outcome {
	err := q.handleInTime(ctx, job)
	switch {
	case err == nil && job.Key == "" && job.Unique == 0:
		return outcome{verdict: store.Done}
	case err == nil:
		return outcome{verdict: store.Finish}
	case ctx.Err() != nil || errors.Is(err, ErrDeclined): // a deploy or an outage is not the job's failure
		return outcome{verdict: store.Interrupt}
	}
	return q.failure(job, err)
}

func (q *Queue) handleInTime(ctx context.Context, job *Job) error {
	if q.Timeout == 0 {
		return inspectable(q.Handle(ctx, job))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, q.Timeout, ErrTimeout)
	defer cancel()
	err := inspectable(q.Handle(ctx, job))
	if err != nil && errors.Is(context.Cause(ctx), ErrTimeout) && !errors.Is(err, ErrTimeout) {
		return fmt.Errorf("%w: %w", ErrTimeout, err)
	}
	return err
}

// inspectable replaces an error whose methods panic, as a nil pointer's do.
func inspectable(err error) error {
	if err == nil {
		return nil
	}
	if panicked := invoke.Safely(func() { _ = errors.Is(err, errGoexit) }); panicked != nil {
		return fmt.Errorf("the handler returned a broken %T: %w", err, panicked)
	}
	return err
}

func (q *Queue) failure(job *Job, err error) outcome {
	attempt := job.Tries + 1
	advice, advised := errors.AsType[*RetryError](err)
	if advised && advice.Permanent || attempt >= q.MaxAttempts {
		return outcome{verdict: store.Fail, reason: err}
	}
	retry := outcome{verdict: store.Retry, reason: err}
	if advised {
		retry.delay = advice.After
	} else if panicked := invoke.Safely(func() { retry.delay = q.Backoff(attempt) }); panicked != nil {
		retry.delay, retry.reason = time.Minute, errors.Join(err, fmt.Errorf("in Backoff: %w", panicked))
	}
	retry.delay = max(retry.delay, 0)
	return retry
}

// report logs a failure and, for a death, calls the hook. A death must be in
// Redis by now.
func (c *Config) report(ctx context.Context, q *Queue, job *Job, o outcome) {
	log := c.Log.With(zap.String("queue", q.Store.Name), zap.String("id", job.ID), zap.Int("attempt", job.Tries+1))
	if !o.isDeath() {
		log.Warn("job failed and will be retried", zap.Duration("in", o.delay), zap.Error(o.reason))
		return
	}
	log.Error("job is a dead letter", zap.Error(o.reason))
	if c.OnDead == nil {
		return
	}
	if o.verdict == store.Fail {
		job.Tries++
	}
	if err := invoke.Safely(func() { c.OnDead(ctx, q.Store.Name, job, o.reason) }); err != nil {
		log.Error("OnDead failed", zap.Error(err))
	}
}
