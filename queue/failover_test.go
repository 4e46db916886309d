package queue_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

// requireNoLoss sends through a fault, and checks that every send succeeds and
// that each group handles it. One group works throughout. The other starts
// afterwards, so it shows what Redis kept.
func requireNoLoss(t *testing.T, rdb redis.UniversalClient, fault func()) {
	t.Helper()
	f, groups := newFanout[int64](t, rdb, queue.Config{}, "live", "late")
	live := collect(t, groups[0], queue.WorkerConfig{})

	var (
		sent, accepted atomic.Int64
		producers      sync.WaitGroup
	)
	sending, stopSending := context.WithCancel(t.Context())
	defer producers.Wait()
	defer stopSending()
	for range 4 {
		producers.Go(func() {
			for backoff.Sleep(sending, 5*time.Millisecond) {
				_, err := f.Publish(t.Context(), sent.Add(1))
				accepted.Add(1)
				assert.NoError(t, err)
			}
		})
	}
	awaitMore := func() {
		from := accepted.Load()
		redistest.Eventually(t, "more jobs to be accepted", func() bool { return accepted.Load() > from+100 })
	}
	awaitMore()
	fault()
	awaitMore()
	stopSending()
	producers.Wait()

	require.Equal(t, counts{ready: sent.Load()}, countsOf(t, groups[1]), "each send must add exactly one job")
	for _, in := range []inbox[int64]{live, collect(t, groups[1], queue.WorkerConfig{})} {
		for seen := map[int64]bool{}; len(seen) < int(sent.Load()); {
			seen[in.next(t).Payload] = true
		}
	}
	awaitCounts(t, groups[0], counts{})
}

func TestSentinelFailoverLosesNoJob(t *testing.T) {
	t.Parallel()
	for name, replicas := range map[string]int{"planned": 1, "planned with two replicas": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.StartSentinel(t, replicas)
			requireNoLoss(t, s.Client(), func() { s.Failover() })
		})
	}
	t.Run("kill", func(t *testing.T) {
		t.Parallel()
		s := redistest.StartSentinel(t, 1)
		requireNoLoss(t, s.Client(), func() {
			old := s.Master()
			old.Kill()
			s.AwaitNewMaster(old)
		})
	})
}

func TestClusterChangesLoseNoJob(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*redistest.Cluster, *redistest.Server){
		"planned failover": func(c *redistest.Cluster, owner *redistest.Server) { c.Failover(owner) },
		"kill": func(c *redistest.Cluster, owner *redistest.Server) {
			owner.Kill()
			c.AwaitNewMaster(owner)
		},
		"slot migration": func(c *redistest.Cluster, owner *redistest.Server) {
			to := c.Masters()[0]
			if to == owner {
				to = c.Masters()[1]
			}
			finish := c.BeginMove("paid", to)
			time.Sleep(time.Second) // the fault: longer than go-redis would retry
			finish()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := redistest.StartCluster(t, 3, 1)
			requireNoLoss(t, c.Client(), func() { fault(c, c.MasterFor("paid")) })
		})
	}
}

func TestWorkerRepairsWhatARollbackUndid(t *testing.T) {
	_, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	in, causes, release := newInbox[string](), make(chan error, 9), make(chan struct{})
	work(t, q, queue.WorkerConfig{Concurrency: 1, Lease: shortLease}, func(ctx context.Context, m *redisbus.Message[string]) error {
		err := in.holding(t, release)(ctx, m)
		causes <- err
		return err
	})
	snapshot := func() {
		require.NoError(t, rdb.Eval(t.Context(), `for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', k, k, 'DB', 1) end return 1`, nil).Err())
	}
	rollBack := func() {
		require.NoError(t, rdb.Do(t.Context(), "swapdb", 0, 1).Err())
		require.NoError(t, rdb.Eval(t.Context(), `redis.call('SELECT', 1) redis.call('FLUSHDB') redis.call('SELECT', 0) return 1`, nil).Err())
	}

	id := enqueue(t, q, "acknowledgement undone")
	in.next(t)
	snapshot()
	release <- struct{}{}
	require.NoError(t, <-causes)
	awaitCounts(t, q, counts{})
	rollBack()
	require.Equal(t, id, in.next(t).ID)

	id = enqueue(t, q, "claim undone")
	snapshot()
	release <- struct{}{}
	require.NoError(t, <-causes)
	require.Equal(t, id, in.next(t).ID)
	rollBack()
	require.ErrorIs(t, redistest.Receive(t, causes), queue.ErrLeaseLost)
	close(release)
	require.Equal(t, "claim undone", in.until(t, func(m *redisbus.Message[string]) bool { return m.ID == id }).Payload)
	awaitCounts(t, q, counts{})
}

// requireUnconfirmed checks that a send does not succeed for now.
func requireUnconfirmed(t *testing.T, q *queue.Queue[int]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := q.Enqueue(ctx, -1)
	require.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
}

func TestSendsWaitForAsManyReplicasAsThereAre(t *testing.T) {
	server, rdb := realServer(t)
	log, logs := redistest.Logs(t)
	q := newQueue[int](t, rdb, "q", queue.Config{Logger: log})
	fill(t, q, 1)
	fill(t, q, 1)
	require.Zero(t, commandCounts(t, rdb)["wait"], "a master without replicas pays nothing")

	replica := server.AddReplica()
	redistest.Eventually(t, "the replica to be noticed", func() bool {
		fill(t, q, 1)
		return commandCounts(t, rdb)["wait"] > 20
	})
	replica.Freeze()
	requireUnconfirmed(t, q)
	requireUnconfirmed(t, newQueue[int](t, rdb, "another on the same client", queue.Config{}))
	fill(t, newQueue[int](t, rdb, "q", queue.Config{Replicas: -1}), 1)

	fill(t, q, 1)
	require.Equal(t, 1, logs.FilterMessageSnippet("a replica is gone").Len())
	requireUnconfirmed(t, newQueue[int](t, rdb, "q", queue.Config{Replicas: 1}))
}

func TestReplicasAreFoundWithoutINFO(t *testing.T) {
	server, _ := realServer(t)
	replica := server.AddReplica()
	q := newQueue[int](t, asUser(t, server, "-info"), "emails", queue.Config{})
	fill(t, q, 1)
	replica.Freeze()
	requireUnconfirmed(t, q)
	replica.Thaw()

	_, err := newQueue[int](t, asUser(t, server, "-wait"), "emails", queue.Config{}).Enqueue(t.Context(), 1)
	require.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
	require.ErrorContains(t, err, "allow WAIT")
}
