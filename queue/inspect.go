package queue

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/store"
)

// Stats is a queue's figures at one instant. Every job counts in exactly one of
// Ready, Active, Scheduled and Dead.
type Stats struct {
	Ready     int64 // waiting for a worker, or for an earlier job with their key
	Active    int64 // held by a worker
	Scheduled int64 // waiting for a delay or a retry
	Dead      int64 // dead letters

	Blocked   int64         // the part of Ready that waits for an earlier job with its key
	OldestAge time.Duration // how long the next job to run has been ready, if its header says

	Done    int64 // jobs acknowledged so far
	Failed  int64 // attempts that failed so far
	Workers int   // with a live lease
	Paused  bool
}

// Stats counts the queue's jobs.
func (a *Admin) Stats(ctx context.Context) (Stats, error) {
	c, err := a.store.Counts(ctx)
	return Stats{
		Ready: c.Ready + c.Blocked, Active: c.Active, Scheduled: c.Scheduled, Dead: c.Dead,
		Blocked: c.Blocked, OldestAge: time.Duration(c.OldestMillis) * time.Millisecond,
		Done: c.Done, Failed: c.Failed, Workers: int(c.Workers), Paused: c.Paused != 0,
	}, a.store.Wrap(err)
}

// State is a state whose jobs can be listed.
type State string

// The states that [Admin.Jobs] lists. For active jobs, see [Admin.Workers].
const (
	Ready     State = "ready" // without those blocked by their key
	Scheduled State = "scheduled"
	Dead      State = "dead"
)

// JobInfo is a stored job, with its payload undecoded.
type JobInfo struct {
	Queue     string
	ID        string // empty if a bare payload has never been claimed
	Key       string
	Headers   map[string]string
	Payload   []byte // the whole element, if its header is unreadable
	SentAt    time.Time
	Attempts  int       // that have failed
	LastError string    // its first 2,000 characters
	At        time.Time // when a scheduled job is due, or a dead one died
}

func infoOf(queue string, h *envelope.Header, payload string, at time.Time) JobInfo {
	return JobInfo{
		Queue: queue, ID: h.ID, Key: h.Key, Headers: h.Headers, Payload: []byte(payload),
		SentAt: h.SentAt, Attempts: h.Tries, LastError: h.Error, At: at,
	}
}

func (a *Admin) infoOf(entry store.Entry) JobInfo {
	var h envelope.Header
	payload, err := envelope.Parse(entry.Element, &h)
	if err != nil {
		h.Error = err.Error()
	}
	return infoOf(a.store.Name, &h, payload, entry.At)
}

// Jobs returns a page of the jobs in a state, oldest or soonest first. Pass an
// empty cursor for the first page, and then next until that is empty. A limit
// of 0 means 100; a page holds at most 250 jobs, and fewer if they are large.
// While workers run, pages of ready jobs may skip some.
func (a *Admin) Jobs(ctx context.Context, state State, cursor string, limit int) (jobs []JobInfo, next string, err error) {
	if state != Ready && state != Scheduled && state != Dead {
		return nil, "", a.store.Wrap(fmt.Errorf("cannot list %q jobs: the states are ready, scheduled and dead", state))
	}
	if err := notNegative("the limit", limit); err != nil {
		return nil, "", a.store.Wrap(err)
	}
	entries, next, err := a.store.Page(ctx, string(state), cursor, min(cmp.Or(limit, 100), store.MaxPage))
	for _, entry := range entries {
		jobs = append(jobs, a.infoOf(entry))
	}
	return jobs, next, a.store.Wrap(err)
}

// DeadLetter returns the dead letter with an ID. It fails with [ErrNotFound].
func (a *Admin) DeadLetter(ctx context.Context, id string) (JobInfo, error) {
	entry, found, err := a.store.DeadLetter(ctx, id)
	if err == nil && !found {
		err = fmt.Errorf("%w: %q", ErrNotFound, id)
	}
	if err != nil {
		return JobInfo{}, a.store.Wrap(err)
	}
	return a.infoOf(entry), nil
}

// WorkerInfo is a live worker.
type WorkerInfo struct {
	ID          string
	Host        string
	PID         int
	Concurrency int
	Started     time.Time
	Jobs        []string // the IDs of those it holds
}

// Workers returns the queue's live workers, oldest first.
func (a *Admin) Workers(ctx context.Context) ([]WorkerInfo, error) {
	workers, err := a.store.Workers(ctx)
	if err != nil {
		return nil, a.store.Wrap(err)
	}
	infos := make([]WorkerInfo, len(workers))
	for i, w := range workers {
		infos[i] = WorkerInfo{ID: w.ID, Host: w.Host, PID: w.PID, Concurrency: w.Concurrency, Started: w.Started, Jobs: w.Jobs}
	}
	return infos, nil
}

// Decode returns the payload of a job that [Admin] or WorkerConfig.OnDead gave,
// as a handler would get it.
func (q *Queue[T]) Decode(job JobInfo) (T, error) {
	var v T
	err := q.s.codec.Decode(string(job.Payload), &v)
	return v, q.s.store.Wrap(err)
}
