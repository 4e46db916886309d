//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/queue"
)

const (
	roleEnv = "REDISBUS_CHAOS_ROLE"

	plainQueue = "plain"  // jobs without options, under generated IDs
	fanout     = "events" // keyed jobs with IDs, for two groups

	streams = 8  // goroutines a producer, for each of the two
	burst   = 10 // plain jobs between pauses
)

// destinations says where an accepted job must be handled.
var destinations = map[string][]string{plainQueue: {plainQueue}, fanout: {"a", "b"}}

// role is what a child process does, until its standard input closes.
type role struct {
	Producer   bool
	Addrs      []string
	MasterName string
	Ledger     string
	Pause      time.Duration // between a stream's sends
	Lease      time.Duration
	Work       time.Duration // that a job takes
	AtMostOnce bool
}

type job struct {
	Stream string
	Number int
}

type queues struct {
	plain  *queue.Queue[job]
	events *queue.Fanout[job]
	groups []*queue.Queue[job]
}

func (r role) client() redis.UniversalClient {
	return redis.NewUniversalClient(&redis.UniversalOptions{Addrs: r.Addrs, MasterName: r.MasterName})
}

func open(rdb redis.UniversalClient, cfg queue.Config) (qs queues, err error) {
	cfg.Logger, cfg.DedupWindow = zap.NewNop(), 2*time.Minute
	if qs.plain, err = queue.New[job](rdb, plainQueue, cfg); err != nil {
		return qs, err
	}
	if qs.events, err = queue.NewFanout[job](rdb, fanout, cfg); err != nil {
		return qs, err
	}
	for _, name := range destinations[fanout] {
		group, err := queue.New[job](rdb, "{"+fanout+"}:"+name, cfg)
		if err != nil {
			return qs, err
		}
		qs.groups = append(qs.groups, group)
	}
	return qs, nil
}

func play(spec string) {
	logging.Disable()
	var r role
	err := json.Unmarshal([]byte(spec), &r)
	if err == nil {
		err = r.play()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (r role) play() error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
		time.AfterFunc(2*time.Minute, func() { os.Exit(1) })
	}()
	ledger, err := os.OpenFile(r.Ledger, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	cfg := queue.Config{AtMostOnce: r.AtMostOnce}
	if !r.AtMostOnce {
		cfg.Backoff = func(int) time.Duration { return 5 * time.Millisecond }
	}
	qs, err := open(r.client(), cfg)
	if err != nil {
		return err
	}
	if r.Producer {
		return r.produce(ctx, qs, ledger)
	}
	return r.work(ctx, qs, ledger)
}

func (r role) work(ctx context.Context, qs queues, ledger io.Writer) error {
	pid := os.Getpid()
	handle := func(_ context.Context, m *redisbus.Message[job]) error {
		time.Sleep(r.Work)
		if m.Payload.Number%200 == 7 && m.Attempt == 1 && !r.AtMostOnce {
			return errors.New("one job in 200 needs a retry")
		}
		name := strings.TrimPrefix(m.Source, "{"+fanout+"}:")
		_, err := fmt.Fprint(ledger, entry{true, name, m.Payload.Stream, m.Payload.Number, m.ID, pid, time.Now()})
		return err
	}
	bindings := []queue.Binding{qs.plain.Bind(handle)}
	if !r.AtMostOnce {
		bindings = append(bindings, qs.groups[0].Bind(handle), qs.groups[1].Bind(handle))
	}
	pool, err := queue.NewPool(queue.WorkerConfig{Lease: r.Lease}, bindings...)
	if err != nil {
		return err
	}
	return pool.Run(ctx)
}

func (r role) produce(ctx context.Context, qs queues, ledger io.Writer) error {
	var producers errgroup.Group
	for n := range streams {
		name := fmt.Sprintf("%d-%d", os.Getpid(), n)
		producers.Go(func() error {
			return r.stream(ctx, ledger, plainQueue, name, burst, func(ctx context.Context, j job, id string) (string, error) {
				if id == "" {
					return qs.plain.Enqueue(ctx, j)
				}
				return qs.plain.Enqueue(ctx, j, queue.ID(id))
			})
		})
		if !r.AtMostOnce {
			producers.Go(func() error {
				return r.stream(ctx, ledger, fanout, name, burst/5, func(ctx context.Context, j job, _ string) (string, error) {
					return qs.events.Publish(ctx, j, queue.Key(name), queue.ID(fmt.Sprint(name, "-", j.Number)))
				})
			})
		}
	}
	return producers.Wait()
}

// stream sends numbered jobs in bursts, as a careful user would: each with a
// deadline, and again under its ID until it is accepted.
func (r role) stream(ctx context.Context, ledger io.Writer, to, name string, burst int, send func(context.Context, job, string) (string, error)) error {
	for number := 0; number%burst != 0 || backoff.Sleep(ctx, r.Pause); number++ {
		for id, accepted := "", false; !accepted; {
			attempt, cancel := context.WithTimeout(context.Background(), 2*time.Second)
			sentID, err := send(attempt, job{name, number}, id)
			cancel()
			if accepted = err == nil || errors.Is(err, queue.ErrDuplicate); !accepted {
				id = sentID
				time.Sleep(20 * time.Millisecond)
			}
		}
		if _, err := fmt.Fprint(ledger, entry{false, to, name, number, "-", 0, time.Now()}); err != nil {
			return err
		}
	}
	return nil
}
