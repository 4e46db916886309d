package queue_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

const (
	modelMaxLen   = 25
	modelMaxDead  = 6
	modelAttempts = 3
)

type modelJob struct {
	n, tries int
	id, key  string
	named    bool // its ID is on record
}

// modelQueue is the reference: a queue in memory.
type modelQueue struct {
	*queue.Queue[int]
	ready, scheduled, dead []modelJob
	lines                  map[string][]modelJob // a key is present while it has a head
	active                 []modelJob
	deliveries             []*queue.Delivery[int]
	done, failed           int64
	paused                 bool
}

func (m *modelQueue) blocked() (jobs []modelJob) {
	for _, line := range m.lines {
		jobs = append(jobs, line...)
	}
	return jobs
}

func (m *modelQueue) join(job modelJob) {
	if line, held := m.lines[job.key]; held {
		m.lines[job.key] = append(line, job)
		return
	}
	if m.ready = append(m.ready, job); job.key != "" {
		m.lines[job.key] = nil
	}
}

func (m *modelQueue) leave(job modelJob) {
	if line := m.lines[job.key]; len(line) > 0 {
		m.ready, m.lines[job.key] = append(m.ready, line[0]), line[1:]
	} else {
		delete(m.lines, job.key)
	}
}

func (m *modelQueue) counts() counts {
	return counts{int64(len(m.ready) + len(m.blocked())), int64(len(m.active)), int64(len(m.scheduled)), int64(len(m.dead))}
}

// model applies the same random steps to the library and to the reference.
type model struct {
	*testing.T
	*rand.Rand
	send   func(context.Context, int, ...queue.Option) (string, error)
	cancel func(context.Context, string) (queue.CancelResult, error)
	groups []*modelQueue
	taken  map[string]bool // IDs on record; the window outlasts the test
	sent   int
}

func TestAgainstAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			_, rdb := realServer(t)
			cfg := queue.Config{MaxLen: modelMaxLen, MaxDead: modelMaxDead, MaxAttempts: modelAttempts, DedupWindow: time.Hour, RateLimit: 5000}
			m := &model{T: t, Rand: rand.New(rand.NewPCG(seed, 1)), taken: map[string]bool{}}
			queues := []*queue.Queue[int]{newQueue[int](t, rdb, "q", cfg)}
			m.send, m.cancel = queues[0].Enqueue, queues[0].Cancel
			if seed%2 == 1 {
				var f *queue.Fanout[int]
				f, queues = newFanout[int](t, rdb, cfg, "a", "b")
				m.send, m.cancel = f.Publish, f.Cancel
			}
			for _, q := range queues {
				m.groups = append(m.groups, &modelQueue{Queue: q, lines: map[string][]modelJob{}})
			}
			for range 300 {
				m.step(m.groups[m.IntN(len(m.groups))])
				m.compare()
			}
			m.drain()
			requireTidy(t, rdb)
		})
	}
}

func (m *model) step(g *modelQueue) {
	switch roll := m.IntN(100); {
	case roll < 32:
		m.enqueue()
	case roll < 58 && len(g.ready) > 0 && !g.paused:
		m.fetch(g)
	case roll < 82 && len(g.active) > 0:
		m.settle(g, m.IntN(len(g.active)), m.IntN(5))
	case roll < 88:
		m.cancelOne()
	case roll < 95 && len(g.dead) > 0:
		m.takeDead(g)
	case roll == 99:
		m.purge(g)
	case roll >= 97 || g.paused:
		m.setPaused(g, !g.paused)
	}
}

func (m *model) someID() string { return fmt.Sprint("id ", m.IntN(40)) }

func (m *model) enqueue() {
	m.sent++
	job := modelJob{n: m.sent, key: []string{"", "", "a", "b", "c"}[m.IntN(5)]}
	delay := []time.Duration{0, 0, 0, time.Millisecond, time.Hour}[m.IntN(5)]
	opts := []queue.Option{queue.Key(job.key), queue.Delay(delay)}
	if m.IntN(2) == 0 {
		job.id = m.someID()
		opts = append(opts, queue.ID(job.id))
	}
	id, err := m.send(m.Context(), job.n, opts...)
	switch {
	case m.taken[job.id]:
		require.ErrorIs(m, err, queue.ErrDuplicate)
		return
	case slices.ContainsFunc(m.groups, func(g *modelQueue) bool { return g.counts().ready+g.counts().scheduled >= modelMaxLen }):
		require.ErrorIs(m, err, queue.ErrFull)
		return
	}
	require.NoError(m, err)
	job.id, job.named = id, job.id != "" || delay > 0
	m.taken[id] = job.named
	for _, g := range m.groups {
		if delay == time.Hour {
			g.scheduled = append(g.scheduled, job)
			continue
		}
		if g.join(job); delay > 0 {
			m.promote(g)
		}
	}
}

// promote lets a worker make due jobs ready, without taking any.
func (m *model) promote(g *modelQueue) {
	require.NoError(m, g.Admin().Pause(m.Context()))
	redistest.Eventually(m, "the due job to be ready", func() bool {
		stop := work(m.T, g.Queue, queue.WorkerConfig{Lease: time.Hour}, newInbox[int]().answering(errBusy))
		defer stop()
		redistest.Eventually(m, "the worker to join", func() bool { return stats(m.T, g).Workers == len(g.active)+1 })
		return countsOf(m.T, g) == g.counts()
	})
	m.setPaused(g, g.paused)
}

func (m *model) setPaused(g *modelQueue, paused bool) {
	if g.paused = paused; paused {
		require.NoError(m, g.Admin().Pause(m.Context()))
	} else {
		require.NoError(m, g.Admin().Resume(m.Context()))
	}
}

func (m *model) fetch(g *modelQueue) {
	d, err := g.Fetch(redistest.Context(m))
	require.NoError(m, err)
	job := g.ready[0]
	require.Equal(m, []any{job.n, job.id, job.key, job.tries + 1}, []any{d.Payload, d.ID, d.Key, d.Attempt})
	g.ready, g.active, g.deliveries = g.ready[1:], append(g.active, job), append(g.deliveries, d)
}

func (m *model) settle(g *modelQueue, i, how int) {
	job, d := g.active[i], g.deliveries[i]
	g.active, g.deliveries = slices.Delete(g.active, i, i+1), slices.Delete(g.deliveries, i, i+1)
	result := []error{nil, nil, queue.Permanent(errBusy), errBusy, queue.RetryAfter(time.Hour, errBusy)}[how]
	require.NoError(m, d.Done(m.Context(), result))
	if result == nil {
		g.done++
		g.leave(job)
		return
	}
	g.failed++
	switch job.tries++; {
	case how == 2 || job.tries == modelAttempts:
		g.dead = append(g.dead, job)
		g.dead = g.dead[max(len(g.dead)-modelMaxDead, 0):]
		g.leave(job)
	case how == 3:
		g.ready = append(g.ready, job)
		m.promote(g)
	default:
		g.scheduled = append(g.scheduled, job)
	}
}

func (m *model) cancelOne() {
	id, want := m.someID(), queue.UnknownJob
	if jobs := m.groups[0].scheduled; len(jobs) > 0 && m.IntN(2) == 0 {
		id = jobs[m.IntN(len(jobs))].id
	}
	if m.taken[id] {
		want = queue.AlreadyStarted
	}
	for _, g := range m.groups {
		if i := slices.IndexFunc(g.scheduled, func(job modelJob) bool { return job.id == id && job.tries == 0 }); i >= 0 {
			g.scheduled, m.taken[id], want = slices.Delete(g.scheduled, i, i+1), false, queue.Cancelled
		}
	}
	requireCancel(m.T, m.cancel, id, want)
}

func (m *model) takeDead(g *modelQueue) {
	i := m.IntN(len(g.dead))
	job := g.dead[i]
	g.dead = slices.Delete(g.dead, i, i+1)
	if m.IntN(3) == 0 {
		require.NoError(m, g.Admin().DeleteDead(m.Context(), job.id))
		return
	}
	require.NoError(m, g.Admin().Redrive(m.Context(), job.id))
	job.tries = 0
	g.join(job)
}

func (m *model) purge(g *modelQueue) {
	purged := slices.Concat(g.ready, g.blocked(), g.scheduled)
	n, err := g.Admin().Purge(m.Context())
	require.NoError(m, err)
	require.Len(m, purged, int(n))
	for _, job := range purged {
		m.taken[job.id] = job.named && len(m.groups) > 1
	}
	g.ready, g.scheduled, g.lines = nil, nil, map[string][]modelJob{}
	for _, job := range g.active {
		if job.key != "" {
			g.lines[job.key] = nil
		}
	}
}

// compare checks that every job is in the one state that the reference says.
func (m *model) compare() {
	for _, g := range m.groups {
		s, want := stats(m.T, g), g.counts()
		require.Equal(m, queue.Stats{
			Ready: want.ready, Active: want.active, Scheduled: want.scheduled, Dead: want.dead, Blocked: int64(len(g.blocked())),
			Done: g.done, Failed: g.failed, Workers: len(g.active), Paused: g.paused, OldestAge: s.OldestAge,
		}, s)
		for state, jobs := range map[queue.State][]modelJob{queue.Ready: g.ready, queue.Scheduled: g.scheduled, queue.Dead: g.dead} {
			var stored []modelJob
			for i, info := range list(m.T, g.Admin(), state) {
				n, _ := strconv.Atoi(string(info.Payload))
				stored = append(stored, modelJob{n: n, tries: info.Attempts, id: info.ID, key: info.Key, named: jobs[i].named})
			}
			require.True(m, slices.Equal(jobs, stored), "%s: want %v, got %v", state, jobs, stored)
		}
	}
}

// drain runs what can run in a pool, and removes the rest.
func (m *model) drain() {
	in, want := newInbox[int](), 0
	var bindings []queue.Binding
	for i, g := range m.groups {
		for len(g.active) > 0 {
			m.settle(g, 0, 0)
		}
		m.setPaused(g, false)
		for ; len(g.ready) > 0; want++ {
			job := g.ready[0]
			g.ready = g.ready[1:]
			g.leave(job)
			g.done++
		}
		bindings = append(bindings, g.Bind(in.handle, queue.Weight(i+1), queue.MaxConcurrency(3)))
	}
	_, stop := run(m.T, queue.WorkerConfig{}, bindings...)
	in.payloads(m.T, want)
	stop()
	m.compare()
	for _, g := range m.groups {
		m.purge(g)
		_, err := g.Admin().DeleteAllDead(m.Context())
		require.NoError(m, err)
	}
}
