//go:build unix

package queue_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

// child is a worker in a process of its own.
type child struct {
	*exec.Cmd
	lines <-chan string // closed when it exits
}

func startChild(t *testing.T, server *redistest.Server, name string, lease time.Duration, concurrency ...string) child {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{name, lease.String()}, concurrency...)...)
	cmd.Env = append(os.Environ(), childEnv+"="+server.Addr)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := make(chan string, 1<<12)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			lines <- scanner.Text()
		}
		_ = cmd.Wait()
	}()
	return child{cmd, lines}
}

func TestKilledWorkersJobsRunElsewhereAtDefaultSettings(t *testing.T) {
	server, rdb := realServer(t)
	f, groups := newFanout[string](t, rdb, queue.Config{}, "crashing", "offline")
	q := groups[0]
	_, err := f.PublishBatch(t.Context(), []string{"quick", "quick", "quick"})
	require.NoError(t, err)
	for i := range 10 {
		_, err = f.Publish(t.Context(), "hold", queue.Key(fmt.Sprint(i)))
		require.NoError(t, err)
	}
	_, err = f.Publish(t.Context(), "follower", queue.Key("0"))
	require.NoError(t, err)

	victim := startChild(t, server, q.Name(), 0)
	awaitCounts(t, q, counts{ready: 1, active: 10})
	require.NoError(t, victim.Process.Kill())
	killed := time.Now()

	in := newInbox[string]()
	stop := work(t, q, serial, in.handle)
	for range 10 {
		m := in.next(t)
		require.Equal(t, []any{"hold", 1}, []any{m.Payload, m.Attempt})
	}
	require.Less(t, time.Since(killed), 15*time.Second)
	t.Logf("recovered after %v", time.Since(killed))
	require.Equal(t, "follower", in.next(t).Payload)
	stop()
	require.Empty(t, in, "the finished jobs must not repeat")
	require.Equal(t, counts{ready: 14}, countsOf(t, groups[1]))
	require.NoError(t, f.RemoveGroup(t.Context(), "offline"))
	requireTidy(t, rdb)
}

func TestJobsWithoutALeaseAreFound(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	id := enqueue(t, q, "hold")
	victim := startChild(t, server, "q", time.Hour)
	redistest.Receive(t, victim.lines)
	require.NoError(t, victim.Process.Kill())
	require.EqualValues(t, 1, rdb.Del(t.Context(), keyOf("q", "leases")).Val())

	require.Equal(t, id, collect(t, q, queue.WorkerConfig{Lease: shortLease}).next(t).ID)
}

func TestShortLivedWorkersRecoverJobsToo(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	id := enqueue(t, q, "hold")
	victim := startChild(t, server, "q", shortLease)
	redistest.Receive(t, victim.lines)
	require.NoError(t, victim.Process.Kill())

	in := newInbox[string]()
	redistest.Eventually(t, "a worker that never lives for a lease to get the job", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), shortLease/10)
		defer cancel()
		require.NoError(t, q.Work(ctx, in.handle, queue.WorkerConfig{Lease: shortLease}))
		return len(in) > 0
	})
	require.Equal(t, id, in.next(t).ID)
}

func TestFrozenWorkerIsToldAndItsLateResultsChangeNothing(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	enqueue(t, q, "hold")
	enqueue(t, q, "hold, then fail")
	frozen := startChild(t, server, "q", shortLease)
	redistest.Receive(t, frozen.lines)
	redistest.Receive(t, frozen.lines)
	require.NoError(t, frozen.Process.Signal(syscall.SIGSTOP))

	in, release := newInbox[string](), make(chan struct{})
	work(t, q, queue.WorkerConfig{Lease: shortLease}, in.holding(t, release))
	in.payloads(t, 2)
	require.NoError(t, frozen.Process.Signal(syscall.SIGCONT))
	for range 2 {
		require.Equal(t, queue.ErrLeaseLost.Error(), redistest.Receive(t, frozen.lines))
	}
	require.NoError(t, frozen.Process.Signal(syscall.SIGTERM))
	require.Empty(t, redistest.Receive(t, frozen.lines))

	require.Equal(t, queue.Stats{Active: 2, Workers: 1}, stats(t, q))
	close(release)
	awaitCounts(t, q, counts{})
}

func TestPoisonJobIsDeadLetteredAndItsNeighboursAreNot(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	_, err := q.EnqueueBatch(t.Context(), []string{"slow", "slow", "poison", "slow", "poison", "slow", "slow"})
	require.NoError(t, err)

	crashes, worker := 0, startChild(t, server, "q", shortLease)
	redistest.Eventually(t, "the queue to drain", func() bool {
		select {
		case _, alive := <-worker.lines:
			if !alive {
				crashes++
				worker = startChild(t, server, "q", shortLease)
			}
		default:
		}
		s := stats(t, q)
		return s.Done+s.Dead == 7
	})
	dead := list(t, q.Admin(), queue.Dead)
	require.Len(t, dead, 2)
	for _, job := range dead {
		require.Equal(t, "poison", string(job.Payload))
		require.Contains(t, job.LastError, "died 4 times")
	}
	require.LessOrEqual(t, crashes, 6)
}

func TestALargeClaimIsRecoveredInOrder(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	ids, err := q.EnqueueBatch(t.Context(), slices.Repeat([]string{"hold"}, 1200))
	require.NoError(t, err)
	victim := startChild(t, server, "q", shortLease, "1200")
	awaitCounts(t, q, counts{active: 1200})
	require.NoError(t, victim.Process.Kill())

	require.NoError(t, q.Admin().Pause(t.Context()))
	in := collect(t, q, queue.WorkerConfig{Concurrency: 1, Lease: shortLease})
	awaitCounts(t, q, counts{ready: 1200})
	require.NoError(t, q.Admin().Resume(t.Context()))
	for _, id := range ids {
		require.Equal(t, id, in.next(t).ID)
	}
}

func TestDeleteTakesADeadWorkersJobsButNotALiveOnes(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[string](t, rdb, "q", queue.Config{})
	enqueue(t, q, "hold")
	victim := startChild(t, server, "q", shortLease)
	redistest.Receive(t, victim.lines)
	require.NoError(t, q.Admin().Delete(t.Context()))
	require.Equal(t, counts{active: 1}, countsOf(t, q))

	require.NoError(t, victim.Process.Kill())
	redistest.Eventually(t, "the lease to end", func() bool { return stats(t, q).Workers == 0 })
	require.NoError(t, q.Admin().Delete(t.Context()))
	require.Equal(t, counts{}, countsOf(t, q))
	requireTidy(t, rdb)
}
