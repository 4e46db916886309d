package queue_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/queue"
)

// childEnv holds a server's address when the test binary is to be a worker.
const childEnv = "REDISBUS_TEST_WORKER"

// runChild works on the queue os.Args[1] with the lease and any concurrency
// that follow, doing what each payload says. It ends with its parent.
func runChild(addr string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	lease, _ := time.ParseDuration(os.Args[2])
	concurrency, _ := strconv.Atoi(strings.Join(os.Args[3:], ""))
	q, err := queue.New[string](redis.NewClient(&redis.Options{Addr: addr}), os.Args[1], quiet(queue.Config{}))
	if err == nil {
		err = q.Work(ctx, obey, queue.WorkerConfig{Lease: lease, Concurrency: concurrency})
	}
	if err != nil {
		fmt.Println(err)
	}
}

func obey(ctx context.Context, m *redisbus.Message[string]) error {
	switch {
	case m.Payload == "poison":
		os.Exit(3)
	case m.Payload == "slow":
		time.Sleep(100 * time.Millisecond)
	case strings.HasPrefix(m.Payload, "hold"):
		fmt.Println("holding")
		<-ctx.Done()
		fmt.Println(context.Cause(ctx))
	}
	if strings.HasSuffix(m.Payload, "fail") {
		return queue.Permanent(errBusy)
	}
	return nil
}
