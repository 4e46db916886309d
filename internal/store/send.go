package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/batch"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/topology"
)

// The reasons for which Redis refuses one job of a batch.
var (
	ErrDuplicate = errors.New("a job with this ID is live or ended recently")
	ErrFull      = errors.New("the queue has reached its MaxLen")
	ErrNoGroups  = errors.New("there is no group to publish to: declare one with Group")
)

var refusals = map[byte]error{'d': ErrDuplicate, 'f': ErrFull, 'g': ErrNoGroups}

// maxDoubts bounds the jobs of unknown outcome that a Sender remembers.
const maxDoubts = 10 * batch.MaxCalls

// Outgoing is a job to be added.
type Outgoing struct {
	Element []byte
	ID      string
	Routed  bool // it has a key, a delay or a unique ID
	Named   bool // its ID is the user's, and so on record for the whole window
}

// Cost is what the job counts towards a batch's limit in bytes. A routed job
// costs Redis some ten times a plain one, so far fewer must fill a batch.
func (o Outgoing) Cost() int {
	if o.Routed {
		return len(o.Element) + batch.MaxBytes/100
	}
	return len(o.Element)
}

// Sender adds jobs to a Store in batches, each exactly once.
type Sender struct {
	batch.Batcher[Outgoing]

	store  *Store
	id     string
	maxLen int
	window time.Duration
	doubts []string // entries of enqueue.lua's ARGV[5]
}

// NewSender returns a Sender that refuses jobs while maxLen are waiting, unless
// that is 0. For window, it lets a job whose outcome was unknown be repeated
// under its generated ID without being added twice.
func (s *Store) NewSender(maxLen int, window time.Duration) *Sender {
	sender := &Sender{store: s, id: envelope.NewID(), maxLen: maxLen, window: window}
	sender.Send, sender.OnUnknown, sender.Patience = sender.send, sender.doubt, patience
	return sender
}

func (s *Sender) send(b *batch.Batch[Outgoing]) error {
	flags := ""
	if s.store.isFanout {
		flags = "f"
	}
	if slices.ContainsFunc(b.Pending, func(call *batch.Call[Outgoing]) bool { return call.Item.Routed }) {
		flags += "r"
	}
	command := s.store.command(len(b.Pending), &s.id, &b.Seq, flags, &s.maxLen, strings.Join(s.doubts, ""))
	for _, call := range b.Pending {
		command = append(command, call.Item.Element)
	}

	cmd, err := s.store.tryWrite(context.Background(), enqueueScript, command)
	if err != nil {
		return err
	}
	results, err := cmd.Text()
	results, isNew := strings.CutPrefix(results, "+")
	for i := range min(len(results), len(b.Pending)) {
		b.Pending[i].Err = refusals[results[i]]
	}
	if !strings.HasPrefix(results, "g") {
		s.doubts = nil
		_ = s.store.Announce(context.Background(), isNew)
	}
	return err
}

func (s *Sender) doubt(seq uint64, index int, job Outgoing) {
	if job.ID == "" || job.Named {
		return
	}
	if len(s.doubts) == maxDoubts {
		s.doubts = s.doubts[1:]
	}
	s.doubts = append(s.doubts, fmt.Sprintf("%d %d %s %d ", seq, index+1, envelope.Escape(job.ID), envelope.Millis(s.window)))
}

// Cancel removes a job that waits for its delay, and returns cancel.lua's result.
func (s *Store) Cancel(ctx context.Context, id string) (int, error) {
	kind := ""
	if s.isFanout {
		kind = "f"
	}
	cmd, err := s.write(ctx, cancelScript, envelope.Escape(id), kind, envelope.NewID())
	if err != nil && !topology.Unsent(err) {
		return 0, fmt.Errorf("%w: %w", redisbus.ErrOutcomeUnknown, err)
	} else if err != nil {
		return 0, err
	}
	return cmd.Int()
}
