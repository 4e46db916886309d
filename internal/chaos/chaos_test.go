//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed of the schedule of faults")
	minJobs    = flag.Int("jobs", 1000, "the least jobs to send on each deployment")
	faultCount = flag.Int("faults", 5, "the faults to inject on each deployment")
	pause      = flag.Duration("pause", 200*time.Millisecond, "the pause between a producer's bursts")
)

// lease is shorter than the default, so that more faults fit in a run.
const lease = 4 * time.Second

func TestMain(m *testing.M) {
	if spec := os.Getenv(roleEnv); spec != "" {
		play(spec)
		return
	}
	redistest.Main(m)
}

// run is one deployment under fire.
type run struct {
	*testing.T
	*rand.Rand
	role               role
	producers, workers []*process
	excuses            []excuse
	cutFrom, cutUntil  time.Time // the latest stretch in which workers were cut off
}

type process struct {
	*exec.Cmd
	stdin io.Closer
}

func (r *run) start(producer bool) *process {
	role := r.role
	role.Producer = producer
	spec, err := json.Marshal(role)
	require.NoError(r, err)
	cmd := exec.CommandContext(r.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), roleEnv+"="+string(spec)), os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(r, err)
	require.NoError(r, cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() })
	return &process{cmd, stdin}
}

func (r *run) stop(processes ...*process) {
	for _, p := range processes {
		require.NoError(r, p.stdin.Close())
	}
	for _, p := range processes {
		require.NoError(r, p.Wait(), "a child failed")
	}
}

func (r *run) kill(p *process) {
	require.NoError(r, p.Process.Kill())
	_ = p.Wait()
}

// endure injects the faults, taking each kind in turn in a seeded order, then
// lets the queues drain and checks the ledger.
func endure(t *testing.T, spec role, faults []fault, faultCount, minJobs int) verdict {
	spec.Ledger, spec.Pause, spec.Lease = filepath.Join(t.TempDir(), "ledger"), *pause, lease
	ledger, err := os.Create(spec.Ledger)
	require.NoError(t, err)
	defer ledger.Close()
	rdb := spec.client()
	defer rdb.Close()
	qs, err := open(rdb, queue.Config{})
	require.NoError(t, err)
	for _, name := range destinations[fanout] {
		_, err := qs.events.Group(t.Context(), name)
		require.NoError(t, err)
	}

	r := &run{T: t, Rand: rand.New(rand.NewPCG(*seed, uint64(len(faults)))), role: spec}
	r.producers = []*process{r.start(true), r.start(true)}
	r.workers = []*process{r.start(false), r.start(false), r.start(false)}
	progress := &tally{file: ledger}
	awaitMore := func() {
		from := progress.count()
		redistest.Eventually(t, "producers to go on", func() bool { return progress.count() >= from+300 })
	}
	started, injected := time.Now(), map[string]int{}
	var timeline []string
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("faults, from and to:\n", timeline)
		}
	})
	for n := range faultCount {
		if n%len(faults) == 0 {
			r.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		awaitMore()
		f := faults[n%len(faults)]
		began := time.Now()
		f.inject(r)
		injected[f.name]++
		timeline = append(timeline, fmt.Sprintln(began.UnixMilli(), time.Now().UnixMilli(), f.name))
	}
	for awaitMore(); progress.count() < minJobs; {
		awaitMore()
	}

	r.stop(r.producers...)
	for _, q := range append(qs.groups, qs.plain) {
		awaitDrained(t, q)
	}
	r.stop(r.workers...)
	_, err = ledger.Seek(0, io.SeekStart)
	require.NoError(t, err)
	v := check(ledger, r.excuses)
	t.Logf("%v, %d faults %v: %d accepted, %d deliveries, %d lost, %d out of order, %d repeated, %d of them unexplained",
		time.Since(started).Round(time.Second), faultCount, injected, v.accepted, v.handled, len(v.lost), len(v.disordered), v.repeated, len(v.unexplained))
	return v
}

// awaitDrained waits for as long as the backlog keeps shrinking.
func awaitDrained(t *testing.T, q *queue.Queue[job]) {
	for backlog := int64(1 << 62); backlog > 0; {
		redistest.Eventually(t, q.Name()+" to drain", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			s, err := q.Stats(ctx)
			left := s.Ready + s.Active + s.Scheduled
			if err != nil || left >= backlog {
				return false
			}
			backlog = left
			return true
		})
	}
}

func TestNoAcceptedJobIsLost(t *testing.T) {
	for name, deploy := range map[string]func(*testing.T) (role, []fault){"standalone": standalone, "sentinel": sentinel, "cluster": cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec, faults := deploy(t)
			spec.Work = *pause / 20 // so that faults find jobs in hand
			v := endure(t, spec, append(faults, processFaults...), *faultCount, *minJobs)
			for what, cases := range map[string][]string{"lost": v.lost, "out of order": v.disordered, "repeated without a fault": v.unexplained, "repeated under another ID": v.renamed} {
				require.Empty(t, cases[:min(len(cases), 10)], "%d jobs %s", len(cases), what)
			}
		})
	}
}

func TestAtMostOnceIsCaughtLosingJobs(t *testing.T) {
	t.Parallel()
	spec := role{Addrs: []string{redistest.Start(t).Addr}, AtMostOnce: true, Work: *pause / 2}
	v := endure(t, spec, []fault{killWorker}, 3, 0)
	require.NotEmpty(t, v.lost)
	require.Zero(t, v.repeated)
}
