package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/batch"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/payload"
	"github.com/redisbus/redisbus/internal/store"
)

// Job is a payload with options of its own, for sending in a batch.
type Job[T any] struct {
	Payload T
	Options []Option
}

// CancelResult says what cancelling a delayed job found.
type CancelResult int

const (
	// UnknownJob means that the ID is not on record. A delayed job's is until
	// it ends, and one given with [ID] for Config.DedupWindow more.
	UnknownJob CancelResult = iota
	// Cancelled means that the job was still waiting, and will not run.
	Cancelled
	// AlreadyStarted means that its delay is over: it is ready, running or has ended.
	AlreadyStarted
)

// String returns the result in words.
func (r CancelResult) String() string {
	switch r {
	case Cancelled:
		return "cancelled"
	case AlreadyStarted:
		return "already started"
	default:
		return "unknown job"
	}
}

// sender is the sending side of a Queue or a Fanout.
type sender[T any] struct {
	cfg    Config
	codec  payload.Codec[T]
	store  *store.Store
	out    *store.Sender
	shared bool // IDs are on record for a whole fan-out
}

// noWindow keeps an ID on record only while its job is live.
const noWindow = time.Millisecond

type call = batch.Call[store.Outgoing]

func newSender[T any](s *store.Store, cfg Config, shared bool) sender[T] {
	return sender[T]{cfg, payload.For[T](cfg.Codec, cfg.MaxPayload), s, s.NewSender(cfg.MaxLen, cfg.DedupWindow), shared}
}

func (s *sender[T]) sendOne(ctx context.Context, v T, opts []Option) (string, error) {
	var (
		id  [1]string
		err [1]error
	)
	_ = s.send(ctx, []Job[T]{{v, opts}}, id[:], err[:], make([]call, 1)) // nothing follows
	return id[0], err[0]
}

func (s *sender[T]) sendBatch(ctx context.Context, vs []T, opts []Option) ([]string, error) {
	if h, _ := headerOf(opts); h.ID != "" {
		return nil, s.store.Wrap(errors.New("one ID cannot name a whole batch: give each Job its own"))
	}
	return s.sendAll(ctx, len(vs), func(i int) Job[T] { return Job[T]{vs[i], opts} })
}

func (s *sender[T]) sendJobs(ctx context.Context, jobs []Job[T]) ([]string, error) {
	return s.sendAll(ctx, len(jobs), func(i int) Job[T] { return jobs[i] })
}

// sendAll encodes one batch at a time, so that memory does not grow with n. It
// stops at a failure of Redis, or later jobs would overtake earlier ones.
func (s *sender[T]) sendAll(ctx context.Context, n int, job func(int) Job[T]) ([]string, error) {
	var (
		ids, errs = make([]string, n), make([]error, n)
		jobs      = make([]Job[T], min(n, batch.MaxCalls))
		calls     = make([]call, len(jobs))
		stopped   error
	)
	for first := 0; first < n; first += len(jobs) {
		jobs = jobs[:min(len(jobs), n-first)]
		for i := range jobs {
			jobs[i] = job(first + i)
			errs[first+i] = stopped
		}
		if stopped != nil {
			continue
		}
		if err := s.send(ctx, jobs, ids[first:], errs[first:first+len(jobs)], calls); err != nil {
			stopped = s.store.Wrap(err)
		}
	}
	return ids, batch.Err(errs)
}

// send fills in each job's ID and error, with calls as scratch space. Its own
// error says that no more should be sent.
func (s *sender[T]) send(ctx context.Context, jobs []Job[T], ids []string, errs []error, calls []call) (stop error) {
	now := time.Now()
	calls = calls[:len(jobs)]
	if len(s.cfg.Middleware) > 0 {
		stop = s.sendThroughMiddleware(ctx, jobs, now, calls)
	} else {
		for i, job := range jobs {
			h, err := s.header(job.Options, now)
			if calls[i] = (call{Err: err}); err == nil {
				calls[i] = s.encode(&h, job.Payload)
			}
		}
		stop = s.out.Do(ctx, calls)
	}
	for i := range calls {
		ids[i], errs[i] = calls[i].Item.ID, s.store.Wrap(calls[i].Err)
	}
	return stop
}

func (s *sender[T]) sendThroughMiddleware(ctx context.Context, jobs []Job[T], now time.Time, results []call) (stop error) {
	headers, metas, errs := make([]envelope.Header, len(jobs)), make([]redisbus.Meta, len(jobs)), make([]error, len(jobs))
	payloads := make([]T, len(jobs))
	for i, job := range jobs {
		headers[i], errs[i] = s.header(job.Options, now)
		metas[i], payloads[i] = headers[i].Meta(s.store.Name), job.Payload
		metas[i].Attempt = 0
	}
	invoke.Send(ctx, s.cfg.Middleware, metas, errs, func(ctx context.Context, passed []int) {
		calls := make([]call, len(passed))
		for n, i := range passed {
			if !s.cfg.Plain { // which has no room for what a tracer adds
				headers[i].Key, headers[i].Headers = metas[i].Key, metas[i].Headers
			}
			calls[n] = s.encode(&headers[i], payloads[i])
		}
		stop = s.out.Do(ctx, calls)
		for n, i := range passed {
			errs[i] = calls[n].Err
		}
	})
	for i := range results {
		results[i] = call{Item: store.Outgoing{ID: headers[i].ID}, Err: errs[i]}
	}
	return stop
}

// header applies the options, and refuses those that the queue cannot honour.
func (s *sender[T]) header(opts []Option, now time.Time) (envelope.Header, error) {
	h, err := headerOf(opts)
	// A delayed job is on record so that it can be cancelled.
	onRecord := h.ID != "" || h.Delay > 0 || !h.Due.IsZero()
	switch {
	case err != nil:
		return h, err
	case s.cfg.Plain && (onRecord || h.Key != "" || h.Headers != nil):
		return h, errors.New("a Plain job has no header, so it takes no ID, Key, Delay, At or Header")
	case s.cfg.Plain:
		return h, nil
	case s.cfg.AtMostOnce && (onRecord || h.Key != ""):
		return h, errors.New("AtMostOnce workers do not track jobs, so they cannot honour ID, Key, Delay or At")
	case h.ID != "":
		h.Unique, h.Shared = s.cfg.DedupWindow, s.shared
	case onRecord:
		h.Unique, h.Shared = noWindow, s.shared
	}
	if h.ID == "" {
		h.ID = envelope.NewID()
	}
	h.SentAt = now
	return h, nil
}

func (s *sender[T]) encode(h *envelope.Header, v T) call {
	element, err := s.codec.Encode(v)
	switch {
	case err != nil:
	case !s.cfg.Plain:
		element, err = envelope.Encode(h, element)
	case envelope.LooksFramed(element):
		err = fmt.Errorf("a Plain payload cannot start with %q, which marks a header", element[:3])
	default:
		element = bytes.Clone(element)
	}
	if err != nil {
		return call{Err: err}
	}
	job := store.Outgoing{Element: element, ID: h.ID, Routed: h.Key != "" || h.Unique > 0, Named: h.Unique > noWindow}
	return call{Item: job, Size: job.Cost()}
}

func (s *sender[T]) cancel(ctx context.Context, id string) (CancelResult, error) {
	result, err := s.store.Cancel(ctx, id)
	return CancelResult(result), s.store.Wrap(err)
}
