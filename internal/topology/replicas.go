package topology

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

const (
	// surveyInterval is how soon a new replica is noticed.
	surveyInterval = time.Second
	// probeInterval replaces it where INFO is refused, since a probe blocks.
	probeInterval = 30 * time.Second
	// waitTimeout bounds one WAIT.
	waitTimeout = 500 * time.Millisecond
	// ReplicaGrace is how long writes stay unconfirmed once a replica is
	// missing. It may have been promoted, and Sentinel takes about 10 s to
	// demote the old master, whose writes are then lost.
	ReplicaGrace = 15 * time.Second
)

// errUnconfirmed means that the master has a write and too few replicas do.
// It is transient.
var errUnconfirmed = errors.New("too few replicas confirmed the write")

var errWaitRefused = errors.New("the write cannot be confirmed: allow WAIT, or set Replicas to -1")

// Replication says which replicas must confirm a write.
type Replication struct {
	// Replicas is their number. Zero means all that the master has, and a
	// negative number none.
	Replicas int
	// Hasty gives up on confirmation at once if the node's last write got none.
	Hasty bool
	Log   *zap.Logger
}

// Write runs a command on the master for key and waits for the replicas, in
// one round trip. The command must be safe to repeat, and must write something
// each time, since WAIT covers only its own connection's writes. go-redis does
// not resend it.
func (r Replication) Write(ctx context.Context, via Route, key string, args ...any) (*redis.Cmd, error) {
	cmd := Once(ctx, args...)
	return cmd.Cmd, via.Reach(ctx, key, func(node, client *redis.Client) error { return r.write(ctx, node, client, cmd) })
}

func (r Replication) write(ctx context.Context, node, client *redis.Client, cmd OnceCmd) error {
	known := replicasOf(node)
	want, survey := r.Replicas, false
	hopeless := r.Hasty && want >= 0 && known.lacking.Load()
	if want == 0 && !hopeless {
		want, survey = known.plan()
	}

	var wait, info *redis.Cmd
	cmds := []redis.Cmder{cmd}
	if want > 0 && !hopeless {
		wait = redis.NewCmd(ctx, "wait", want, max(min(waitTimeout, client.Options().ReadTimeout/2).Milliseconds(), 1))
		cmds = append(cmds, wait)
	}
	if survey {
		info = redis.NewCmd(ctx, "info", "replication")
		cmds = append(cmds, info)
	}
	if err := send(ctx, client, cmds); err != nil && !isA[redis.Error](err) {
		return err
	}

	var (
		confirmed int
		refusal   error
	)
	if wait != nil {
		confirmed, refusal = wait.Int()
		known.lacking.Store(confirmed < want) // whatever became of the command
	}
	switch {
	case cmd.Err() != nil:
		return cmd.Err()
	case hopeless:
		return errUnconfirmed
	case r.Replicas == 0:
		want = known.update(confirmed, info, r.Log)
		known.lacking.Store(confirmed < want)
	}
	switch {
	case confirmed >= want:
		return nil
	case refusal != nil && !Transient(refusal):
		// As text: the write did happen, so this must not pass for a refusal of it.
		return fmt.Errorf("%w: %s", errWaitRefused, refusal.Error())
	}
	return fmt.Errorf("%w: %d of %d", errUnconfirmed, confirmed, want)
}

// send makes one round trip. Even a lone command goes as a pipeline if the client
// has a pool for those, since blocked commands cannot use that up.
func send(ctx context.Context, client *redis.Client, cmds []redis.Cmder) error {
	if len(cmds) == 1 && client.Options().PipelinePoolSize < 0 {
		return client.Process(ctx, cmds[0])
	}
	_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, cmds...) })
	return err
}

// replicaSet is what a process knows of one master's replicas.
type replicaSet struct {
	lacking atomic.Bool // the last write that waited went unconfirmed

	mu         sync.Mutex
	history    string // the master's replication ID, which a failover changes
	count      int
	shortFor   time.Duration // how long fewer than count have been seen to confirm
	shortAt    time.Time     // when that was last seen, or zero if all confirm
	nextSurvey time.Time
	noInfo     bool
}

// replicaSets holds a *replicaSet for each live node, so that a new Queue
// knows what the others on its client have learned.
var replicaSets sync.Map

func replicasOf(node *redis.Client) *replicaSet {
	key := weak.Make(node)
	set, known := replicaSets.Load(key)
	if !known {
		if set, known = replicaSets.LoadOrStore(key, &replicaSet{}); !known {
			runtime.AddCleanup(node, func(key weak.Pointer[redis.Client]) { replicaSets.Delete(key) }, key)
		}
	}
	return set.(*replicaSet)
}

// plan returns how many replicas to wait for, and whether to ask INFO too.
// Without INFO, waiting for one more than is known finds a new replica.
func (s *replicaSet) plan() (want int, survey bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := time.Now().After(s.nextSurvey)
	if due && s.noInfo {
		return s.count + 1, true
	}
	return s.count, due || !s.shortAt.IsZero()
}

var (
	historyLine = regexp.MustCompile(`(?m)^master_replid:(\w+)`)
	replicaLine = regexp.MustCompile(`(?m)^slave\d+:.*state=online.*lag=[012]\b`)
)

// update learns from one write and returns how many replicas it needed.
func (s *replicaSet) update(confirmed int, info *redis.Cmd, log *zap.Logger) (need int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if info != nil {
		if probeFirst := s.survey(info); probeFirst {
			return s.count + 1
		}
	}
	if confirmed < s.count {
		// Time between writes is no evidence: the replica may have been back.
		if !s.shortAt.IsZero() {
			s.shortFor += min(time.Since(s.shortAt), 2*time.Second)
		}
		if s.shortAt = time.Now(); s.shortFor < ReplicaGrace || info == nil {
			return s.count
		}
		log.Warn("a replica is gone: writes are now confirmed by fewer", zap.Int("replicas", confirmed), zap.Int("before", s.count))
	}
	s.expect(confirmed)
	return confirmed
}

func (s *replicaSet) expect(count int) {
	s.count, s.shortFor, s.shortAt = count, 0, time.Time{}
}

// survey reads a reply to INFO, and reports whether it is the first refusal.
func (s *replicaSet) survey(info *redis.Cmd) (firstRefusal bool) {
	text, err := info.Text()
	if err != nil {
		if firstRefusal = !s.noInfo; !firstRefusal {
			s.nextSurvey = time.Now().Add(probeInterval)
		}
		s.noInfo = true
		return firstRefusal
	}
	s.noInfo, s.nextSurvey = false, time.Now().Add(surveyInterval)
	online := len(replicaLine.FindAllStringIndex(text, -1))
	if history := historyLine.FindString(text); history != s.history {
		s.history = history
		s.expect(online)
	}
	s.count = max(s.count, online)
	return false
}
