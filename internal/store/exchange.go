package store

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/topology"
)

const (
	// MaxClaim is the most jobs that one exchange may ask for.
	MaxClaim = 2000
	// SuspectAfter is the number of crashes from which a job runs on trial.
	// The first is free, so that one killed worker slows nothing down.
	SuspectAfter = 2

	maxReason = 2000
	// rateSlack makes up for late timers, which would lower the rate.
	rateSlack = 10 * time.Millisecond
)

// Verdict is what becomes of a claimed job. settle.lua describes each.
type Verdict string

// The verdicts.
const (
	Done      Verdict = "done"
	Finish    Verdict = "finish"
	Retry     Verdict = "retry"
	Postpone  Verdict = "postpone"
	Fail      Verdict = "fail"
	Condemn   Verdict = "condemn"
	Reject    Verdict = "reject"
	Unstarted Verdict = "unstarted"
	Interrupt Verdict = "interrupt"
	Trial     Verdict = "trial"
)

// Settlement applies a verdict to the jobs from index First up to End of a claim.
type Settlement struct {
	Verdict    Verdict
	Claim      uint64
	First, End int
	Delay      time.Duration
	Reason     error
}

// Terms are the rules under which a worker takes jobs from a queue.
type Terms struct {
	Lease       time.Duration
	RateLimit   float64 // jobs a second, or 0
	MaxDead     int
	Concurrency int // only to describe the worker
}

// Session is one worker's dealings with one queue. One exchange must end before
// the next begins.
type Session struct {
	*Store
	Terms

	via         topology.Caller
	id          string
	description string
	number      uint64
}

// WorkerInfo describes a worker to those who inspect its queue.
type WorkerInfo struct {
	Host        string    `json:"host"`
	PID         int       `json:"pid"`
	Concurrency int       `json:"concurrency"`
	Started     time.Time `json:"started"`
}

// NewSession returns a Session, which joins the queue with its first exchange.
func (s *Store) NewSession(via topology.Caller, terms Terms) *Session {
	host, _ := os.Hostname()
	description, _ := json.Marshal(WorkerInfo{host, os.Getpid(), terms.Concurrency, time.Now()})
	return &Session{Store: s, Terms: terms, via: via, id: envelope.NewID(), description: string(description)}
}

// BareID returns the ID of a job that was claimed without one.
func (s *Session) BareID(claim uint64, index int) string {
	return s.id + "-" + strconv.FormatUint(claim, 10) + "-" + strconv.Itoa(index+1)
}

// Request is what a worker brings to an exchange.
type Request struct {
	Want        int
	Settlements []Settlement
	RoundTrip   time.Duration // by which the next request will be late for the rate limit
	Audit       bool          // report the worker's claims, and overdue workers
	Sweep       bool          // in the audit, give a lease to workers that lack one, so that they can be reaped
	Rung        bool          // the worker took the bell's token
	Void        bool          // an earlier exchange failed, and must not claim if it still arrives
}

// Reply is what a worker takes from an exchange.
type Reply struct {
	Claim uint64
	Jobs  []string

	Idle    bool          // there is no job for now: wait for the bell
	Watch   bool          // wait for the ready list too
	WakeIn  time.Duration // and for this long, unless it is negative
	Joined  bool          // the worker had no lease: it is new, or was taken for dead
	Held    map[uint64]string
	Overdue []string
}

// IsOpen reports whether a job is unsettled, given its claim's entry in
// Reply.Held. Held is nil unless there was an audit.
func IsOpen(states string, index int) bool { return states[index] != 'x' }

// Exchange renews the lease, settles jobs and claims more. After an error the
// next request must carry the same settlements, with Audit and Void: the audit
// reveals a claim whose reply was lost.
func (s *Session) Exchange(ctx context.Context, req *Request) (*Reply, error) {
	s.number++
	var interval float64
	if s.RateLimit > 0 {
		interval = 1000 / s.RateLimit
	}
	args := append(make([]any, 0, 9+6*len(req.Settlements)),
		&s.id, s.number, envelope.Millis(s.Lease), req.Want, req.flags(), interval, envelope.Millis(rateSlack+req.RoundTrip), s.MaxDead, &s.description)
	for _, st := range req.Settlements {
		args = append(args, string(st.Verdict), st.Claim, st.First+1, st.End, envelope.Millis(st.Delay), reasonText(st.Reason))
	}
	fields, err := s.call(ctx, exchangeScript, args...)
	if err != nil {
		return nil, err
	}

	state, _ := fields[1].(int64)
	wait, _ := fields[2].(int64)
	reply := &Reply{
		Claim: s.number, Jobs: texts(fields[0]),
		Idle: state > 0, Watch: state == 2, WakeIn: time.Duration(min(wait, time.Hour.Milliseconds())) * time.Millisecond,
		Joined: fields[3] == int64(1), Overdue: texts(fields[5]),
	}
	if req.Audit || reply.Joined {
		reply.Held = map[uint64]string{}
		for record := texts(fields[4]); len(record) > 1; record = record[2:] {
			if claim, err := strconv.ParseUint(record[0], 10, 64); err == nil {
				reply.Held[claim] = record[1]
			}
		}
	}
	return reply, nil
}

func (req *Request) flags() string {
	var letters []byte
	for i, set := range []bool{req.Audit, req.Sweep, req.Rung, req.Void} {
		if set {
			letters = append(letters, "asbv"[i])
		}
	}
	return string(letters)
}

// Reap returns an overdue worker's jobs to the queue, and says how many. Unless
// sure, the worker gets a whole lease more from when it was first seen overdue:
// it may only have been kept away by the same outage as the caller.
func (s *Session) Reap(ctx context.Context, worker string, sure bool) (int64, error) {
	if sure {
		return s.dismiss(ctx, worker, "reap")
	}
	return s.dismiss(ctx, worker, "notice")
}

// Leave gives back whatever the worker still holds, and ends its lease.
func (s *Session) Leave(ctx context.Context) error {
	_, err := s.dismiss(ctx, s.id, "leave")
	return err
}

func (s *Session) dismiss(ctx context.Context, worker, mode string) (jobs int64, err error) {
	for {
		fields, err := s.call(ctx, dismissScript, worker, mode, envelope.Millis(s.Lease), SuspectAfter)
		if err != nil {
			return jobs, err
		}
		returned, _ := fields[0].(int64)
		if jobs += returned; fields[1] == int64(0) {
			return jobs, nil
		}
	}
}

// Conclude ends a job that was taken by Pop, with Finish, Fail or Reject.
func (s *Session) Conclude(ctx context.Context, element, id string, verdict Verdict, reason error) error {
	_, err := s.try(ctx, s.via, concludeScript, element, envelope.Escape(id), string(verdict), reasonText(reason), s.MaxDead)
	return err
}

func (s *Session) call(ctx context.Context, script *topology.Script, args ...any) ([]any, error) {
	return invoke.Await(ctx, func() ([]any, error) {
		cmd, err := s.try(ctx, s.via, script, args...)
		if err != nil {
			return nil, err
		}
		return cmd.Slice()
	})
}

func reasonText(reason error) string {
	if reason == nil {
		return ""
	}
	// fmt survives an Error method that panics, as on a nil pointer.
	return envelope.Escape(fmt.Sprintf("%.*v", maxReason, reason))
}

func texts(reply any) []string {
	values, _ := reply.([]any)
	out := make([]string, len(values))
	for i, value := range values {
		out[i], _ = value.(string)
	}
	return out
}
