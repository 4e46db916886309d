//go:build unix

package chaos

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

// justBefore is how long before a fault a job can have run with its
// acknowledgement still on the way, on a busy machine.
const justBefore = 2 * time.Second

// fault returns once it is over. Only one that calls excusing may repeat jobs.
type fault struct {
	name   string
	inject func(*run)
}

// excusing lets the jobs that a worker, or any if pid is 0, handles around fn
// run again.
func (r *run) excusing(pid int, fn func()) {
	from := r.unacknowledgedSince()
	fn()
	r.excuses = append(r.excuses, excuse{from, time.Now().Add(justBefore), pid})
}

// cuttingOff runs a fault that holds acknowledgements up. It repeats no job by
// itself, but a worker that is hit before it has reconnected still has them.
func (r *run) cuttingOff(fn func()) {
	r.cutFrom = r.unacknowledgedSince()
	fn()
	r.cutUntil = time.Now().Add(justBefore)
}

func (r *run) unacknowledgedSince() time.Time {
	if time.Now().Before(r.cutUntil) {
		return r.cutFrom
	}
	return time.Now().Add(-justBefore)
}

// lasting is the duration of a fault.
func (r *run) lasting(most time.Duration) { time.Sleep(time.Duration(r.Int64N(int64(most)))) }

var killWorker = fault{"kill worker", func(r *run) {
	i := r.IntN(len(r.workers))
	r.excusing(r.workers[i].Process.Pid, func() { r.kill(r.workers[i]) })
	r.workers[i] = r.start(false)
}}

var processFaults = []fault{
	killWorker,
	{"freeze worker", func(r *run) {
		victim := r.workers[r.IntN(len(r.workers))].Process
		r.excusing(victim.Pid, func() {
			require.NoError(r, victim.Signal(syscall.SIGSTOP))
			time.Sleep(lease * 3 / 2)
			require.NoError(r, victim.Signal(syscall.SIGCONT))
		})
	}},
	{"redeploy worker", func(r *run) {
		i := r.IntN(len(r.workers))
		r.stop(r.workers[i])
		r.workers[i] = r.start(false)
	}},
	{"kill producer", func(r *run) {
		i := r.IntN(len(r.producers))
		r.kill(r.producers[i])
		r.producers[i] = r.start(true)
	}},
}

// serverFaults are those that any master can suffer.
func serverFaults(master func(*run) *redistest.Server) []fault {
	do := func(r *run, server *redistest.Server, args ...any) {
		rdb := server.Client()
		defer rdb.Close()
		require.NoError(r, rdb.Do(r.Context(), args...).Err())
	}
	return []fault{
		{"flush scripts", func(r *run) { do(r, master(r), "script", "flush") }},
		{"kill clients", func(r *run) { do(r, master(r), "client", "kill", "type", "normal") }},
		{"fill memory", func(r *run) {
			server := master(r)
			do(r, server, "config", "set", "maxmemory", 1)
			r.lasting(time.Second)
			do(r, server, "config", "set", "maxmemory", 0)
		}},
	}
}

func standalone(t *testing.T) (role, []fault) {
	// Without fsync the file still survives kill -9, and slow disks do not matter.
	server := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "no")
	proxy := redistest.NewProxy(t, server.Addr)
	return role{Addrs: []string{proxy.Addr}}, append(serverFaults(func(*run) *redistest.Server { return server }),
		fault{"drop reply", func(r *run) { redistest.Receive(r, proxy.DropReply("evalsha")) }},
		fault{"swallow reply", func(r *run) { redistest.Receive(r, proxy.SwallowReply("evalsha")) }},
		fault{"silence links", func(r *run) { r.cuttingOff(proxy.Silence) }},
		fault{"partition", func(r *run) {
			r.cuttingOff(func() {
				proxy.Partition()
				r.lasting(2 * lease)
				proxy.Heal()
			})
		}},
		fault{"restart Redis", func(r *run) {
			r.cuttingOff(func() {
				server.Kill()
				r.lasting(2 * lease)
				server.Restart()
			})
		}},
	)
}

func sentinel(t *testing.T) (role, []fault) {
	s := redistest.StartSentinel(t, 1)
	return role{Addrs: s.Addrs(), MasterName: s.MasterName}, append(serverFaults(func(*run) *redistest.Server { return s.Master() }),
		fault{"planned failover", func(r *run) {
			r.excusing(0, func() { s.Failover() })
			s.AwaitSettled()
		}},
		fault{"kill master", func(r *run) {
			r.replaceMaster(s.Master(), s.AwaitNewMaster)
			s.AwaitSettled()
		}},
	)
}

func cluster(t *testing.T) (role, []fault) {
	c := redistest.StartCluster(t, 3, 1)
	key := func(r *run) string { return []string{plainQueue, fanout}[r.IntN(2)] }
	master := func(r *run) *redistest.Server { return c.MasterFor(key(r)) }
	return role{Addrs: c.Addrs()}, append(serverFaults(master),
		fault{"planned failover", func(r *run) {
			r.excusing(0, func() { c.Failover(master(r)) })
			c.AwaitSettled()
		}},
		fault{"kill master", func(r *run) {
			r.replaceMaster(master(r), c.AwaitNewMaster)
			c.AwaitSettled()
		}},
		fault{"migrate slot", func(r *run) {
			key, masters := key(r), c.Masters()
			i := r.IntN(len(masters))
			if masters[i] == c.MasterFor(key) {
				i = (i + 1) % len(masters)
			}
			r.cuttingOff(func() { c.MoveSlot(key, masters[i]) })
			c.AwaitSettled()
		}},
	)
}

// replaceMaster kills a master, and brings it back once another has taken over.
func (r *run) replaceMaster(old *redistest.Server, awaitNew func(*redistest.Server) *redistest.Server) {
	r.excusing(0, old.Kill)
	r.cuttingOff(func() { awaitNew(old) })
	old.Restart()
}
