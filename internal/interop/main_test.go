package interop

import (
	"bufio"
	"context"
	"net"
	"os"
	"os/exec"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

func TestMain(m *testing.M) { redistest.Main(m) }

type order struct {
	ID   int64  `json:"id"`
	Note string `json:"note"`
}

// sample has an integer that a float would round, and text that needs escaping.
var sample = order{ID: 1<<53 + 1, Note: "Zoë said \"日本\" 🙂\n"}

// peer is another program on the test's server.
type peer struct {
	t       *testing.T
	rdb     *redis.Client
	command []string // the server's port goes next
	port    string
}

// newPeer starts a server, if probe shows that the program is installed.
func newPeer(t *testing.T, probe *exec.Cmd, command ...string) *peer {
	t.Helper()
	out, err := probe.CombinedOutput()
	if err != nil && os.Getenv("REDISBUS_REQUIRE_INTEROP") != "1" {
		t.Skipf("needs %s: %v %s", probe, err, out)
	}
	require.NoError(t, err, "%s: %s", probe, out)
	server := redistest.Start(t)
	_, port, err := net.SplitHostPort(server.Addr)
	require.NoError(t, err)
	return &peer{t, server.Client(), command, port}
}

// start runs the program until the test ends, and returns a reader of its lines.
func (p *peer) start(args ...string) (nextLine func() string) {
	p.t.Helper()
	cmd := exec.CommandContext(redistest.Context(p.t), p.command[0], p.command[1:]...)
	cmd.Args = append(append(cmd.Args, p.port), args...)
	cmd.Stderr = p.t.Output()
	out, err := cmd.StdoutPipe()
	require.NoError(p.t, err)
	require.NoError(p.t, cmd.Start())
	p.t.Cleanup(func() {
		_ = cmd.Process.Kill() // a subscriber never ends by itself
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(out)
	return func() string {
		require.True(p.t, lines.Scan(), "%s printed no more", cmd)
		return lines.Text()
	}
}

func (p *peer) queue(cfg queue.Config) *queue.Queue[order] {
	q, err := queue.New[order](p.rdb, "orders", cfg)
	require.NoError(p.t, err)
	return q
}

// work returns the jobs of a worker that is idle by the time it returns, so
// that only the peer's push can wake it.
func (p *peer) work() <-chan redisbus.Message[order] {
	q, got, ended := p.queue(queue.Config{}), make(chan redisbus.Message[order], 1), make(chan error)
	go func() { ended <- q.Work(p.t.Context(), forwardTo(got), queue.WorkerConfig{}) }()
	p.t.Cleanup(func() { require.NoError(p.t, <-ended) })
	redistest.Eventually(p.t, "the worker", func() bool {
		stats, err := q.Stats(p.t.Context())
		return err == nil && stats.Workers == 1
	})
	return got
}

func (p *peer) listen() <-chan redisbus.Message[order] {
	c, err := pubsub.NewContainer(p.rdb, pubsub.ContainerConfig{})
	require.NoError(p.t, err)
	p.t.Cleanup(func() { require.NoError(p.t, c.Close(context.Background())) })
	got := make(chan redisbus.Message[order], 1)
	_, err = c.Subscribe(p.t.Context(), pubsub.Channels("orders"), pubsub.Adapt(forwardTo(got)))
	require.NoError(p.t, err)
	return got
}

// publish sends the sample once the peer has subscribed.
func (p *peer) publish(cfg pubsub.PublisherConfig, opts ...pubsub.PublishOption) {
	publisher, err := pubsub.NewPublisher[order](p.rdb, cfg)
	require.NoError(p.t, err)
	redistest.Eventually(p.t, "the peer to subscribe", func() bool {
		receivers, err := publisher.Publish(p.t.Context(), "orders", sample, opts...)
		require.NoError(p.t, err)
		return receivers == 1
	})
}

func forwardTo(got chan<- redisbus.Message[order]) redisbus.Handler[order] {
	return func(_ context.Context, m *redisbus.Message[order]) error {
		got <- *m
		return nil
	}
}
