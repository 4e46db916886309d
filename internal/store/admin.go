package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/topology"
)

// A member of the scheduled or dead set starts with a position: a time and a
// serial number.
const (
	timeDigits     = 15
	positionDigits = 27
)

// MaxPage is the most jobs in a page.
const MaxPage = 250

// Counts are the figures that stats.lua returns.
type Counts struct {
	Ready, Blocked, Active, Scheduled, Dead, Done, Failed, Paused, Workers, OldestMillis int64
}

// Counts reads the queue's figures at one instant.
func (s *Store) Counts(ctx context.Context) (Counts, error) {
	cmd, err := s.run(ctx, statsScript)
	if err != nil {
		return Counts{}, err
	}
	n, err := cmd.Int64Slice()
	if err != nil {
		return Counts{}, err
	}
	return Counts{n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9]}, nil
}

// Entry is a stored job.
type Entry struct {
	Element string
	At      time.Time // when it is due, or when it died; zero for a ready job
}

// Page reads jobs in the state "ready", "scheduled" or "dead".
func (s *Store) Page(ctx context.Context, state, cursor string, limit int) (entries []Entry, next string, err error) {
	if strings.Trim(cursor, "0123456789") != "" || state == "ready" && len(cursor) > timeDigits {
		return nil, "", fmt.Errorf("%q is not a cursor from a page of %s jobs", cursor, state)
	}
	reply, err := s.strings(ctx, pageScript, state, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	for _, item := range reply[1:] {
		if state == "ready" {
			entries = append(entries, Entry{Element: item})
		} else {
			entries = append(entries, entryOf(item))
		}
	}
	return entries, reply[0], nil
}

func entryOf(member string) Entry {
	if len(member) < positionDigits {
		return Entry{Element: member}
	}
	at, _ := strconv.ParseInt(member[:timeDigits], 10, 64)
	return Entry{Element: member[positionDigits:], At: time.UnixMilli(at)}
}

// DeadLetter returns the newest dead letter with an ID.
func (s *Store) DeadLetter(ctx context.Context, id string) (entry Entry, found bool, err error) {
	if id == "" {
		return Entry{}, false, nil
	}
	members, err := s.strings(ctx, deadScript, "show", envelope.Escape(id), "")
	if len(members) == 0 {
		return Entry{}, false, err
	}
	return entryOf(members[len(members)-1]), true, nil
}

// Redrive makes the dead letters with an ID ready again, or all if it is empty.
func (s *Store) Redrive(ctx context.Context, id string) (int64, error) {
	return s.drainDead(ctx, "redrive", id)
}

// DeleteDead deletes the dead letters with an ID, or all if it is empty.
func (s *Store) DeleteDead(ctx context.Context, id string) (int64, error) {
	return s.drainDead(ctx, "delete", id)
}

func (s *Store) drainDead(ctx context.Context, action, id string) (total int64, err error) {
	if id != "" { // in one step, since a redriven job may die again at once
		done, err := s.step(ctx, deadScript, action, envelope.Escape(id), "")
		if err == nil && done.jobs == 0 && done.resent {
			err = fmt.Errorf("%w: a reply was lost, and now there is no dead letter %q", redisbus.ErrOutcomeUnknown, id)
		}
		return done.jobs, err
	}
	for done := (progress{jobs: 1}); done.jobs > 0 && err == nil; total += done.jobs {
		done, err = s.step(ctx, deadScript, action, "", done.cursor)
	}
	return total, err
}

// Purge deletes the jobs that are waiting, and says how many. It stops at about
// as many as there were, so producers cannot keep it going.
func (s *Store) Purge(ctx context.Context) (total int64, err error) {
	before, err := s.Counts(ctx)
	waiting := before.Ready + before.Blocked + before.Scheduled
	for done := (progress{cursor: "0"}); done.cursor != "" && total <= waiting && err == nil; total += done.jobs {
		done, err = s.step(ctx, purgeScript, done.cursor)
	}
	return total, err
}

// progress is the result of one step of a long operation.
type progress struct {
	jobs   int64
	cursor string
	resent bool // an earlier attempt may have done some of the work
}

func (s *Store) step(ctx context.Context, script *topology.Script, args ...any) (progress, error) {
	resent := false
	return persist(ctx, func() (progress, error) {
		cmd, err := s.try(ctx, s.Topology, script, args...)
		if err != nil {
			resent = resent || !topology.Unsent(err)
			return progress{}, err
		}
		reply := texts(cmd.Val())
		jobs, _ := strconv.ParseInt(reply[0], 10, 64)
		return progress{jobs, reply[1], resent}, nil
	})
}

// Pause stops all workers from claiming.
func (s *Store) Pause(ctx context.Context) error { return s.control(ctx, "pause") }

// Resume undoes Pause.
func (s *Store) Resume(ctx context.Context) error { return s.control(ctx, "resume") }

func (s *Store) control(ctx context.Context, action string) error {
	_, err := s.write(ctx, controlScript, action)
	return err
}

// Delete removes the queue, with all but the jobs that live workers hold.
func (s *Store) Delete(ctx context.Context) error {
	workers, err := s.roster(ctx)
	if err != nil {
		return err
	}
	for _, worker := range workers {
		if _, err := s.NewSession(s.Topology, Terms{}).Reap(ctx, worker.ID, true); err != nil {
			return err
		}
	}
	if _, err := s.Purge(ctx); err != nil {
		return err
	}
	if _, err := s.DeleteDead(ctx, ""); err != nil {
		return err
	}
	if err := s.control(ctx, "forget"); err != nil {
		return err
	}
	return s.unlist(ctx)
}

// Worker is a worker with a lease on the queue.
type Worker struct {
	WorkerInfo
	ID        string
	LeaseLeft time.Duration
	Jobs      []string // IDs, oldest first
}

// Workers returns the live workers, oldest first.
func (s *Store) Workers(ctx context.Context) ([]Worker, error) {
	workers, err := s.roster(ctx)
	workers = slices.DeleteFunc(workers, func(w Worker) bool { return w.LeaseLeft < 0 })
	slices.SortFunc(workers, func(a, b Worker) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	for i := 0; i < len(workers) && err == nil; i++ {
		workers[i].Jobs, err = s.heldBy(ctx, workers[i].ID)
	}
	return workers, err
}

func (s *Store) roster(ctx context.Context) ([]Worker, error) {
	rows, err := s.strings(ctx, workersScript)
	var workers []Worker
	for row := range slices.Chunk(rows, 3) {
		left, _ := strconv.ParseInt(row[2], 10, 64)
		worker := Worker{ID: row[0], LeaseLeft: time.Duration(left) * time.Millisecond}
		_ = json.Unmarshal([]byte(row[1]), &worker.WorkerInfo) // a worker is worth listing without it
		workers = append(workers, worker)
	}
	return workers, err
}

func (s *Store) heldBy(ctx context.Context, worker string) (ids []string, err error) {
	for cursor := ""; ; {
		reply, err := s.strings(ctx, workersScript, worker, cursor)
		if err != nil {
			return nil, err
		}
		for _, escaped := range reply[1:] {
			id, _ := url.QueryUnescape(escaped)
			ids = append(ids, cmp.Or(id, escaped))
		}
		if cursor = reply[0]; cursor == "" {
			slices.Reverse(ids)
			return ids, nil
		}
	}
}
