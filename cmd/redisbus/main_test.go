package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

// The tests run the command as a process of its own: this binary, with a variable set.
const asCommand = "REDISBUS_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	redistest.Main(m)
}

// cli runs the command with a REDIS_URL.
type cli struct {
	t   *testing.T
	url string
	rdb redis.UniversalClient
}

// onServer starts a parallel test on a real server of its own.
func onServer(t *testing.T, args ...string) cli {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t, args...)
	return cli{t, "redis://" + server.Addr, server.Client()}
}

func (c cli) withURL(url string) cli { return cli{c.t, url, c.rdb} }

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// process is a running command.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr *transcript
	copying        sync.WaitGroup
}

type result struct {
	code           int
	stdout, stderr string
}

func (c cli) prepare(args []string) *process {
	p := &process{t: c.t, stdout: new(transcript), stderr: new(transcript)}
	p.cmd = exec.CommandContext(redistest.Context(c.t), os.Args[0], args...)
	p.cmd.Env = append(os.Environ(), asCommand+"=1", "REDIS_URL="+c.url, "GORACE=atexit_sleep_ms=0")
	c.t.Cleanup(func() {
		if p.cmd.Process != nil && p.cmd.ProcessState == nil {
			_ = p.cmd.Process.Kill()
			c.t.Log("left running:", args, p.wait())
		}
	})
	return p
}

func (c cli) start(args ...string) *process {
	c.t.Helper()
	p := c.prepare(args)
	p.cmd.Stdout, p.cmd.Stderr = p.stdout, p.stderr
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	require.NoError(c.t, err)
	require.NoError(c.t, p.cmd.Start())
	return p
}

// onTerminal starts the command on a terminal, all of whose output is stdout.
func (c cli) onTerminal(size pty.Winsize, args ...string) *process {
	c.t.Helper()
	p := c.prepare(args)
	terminal, err := pty.StartWithSize(p.cmd, &size)
	require.NoError(c.t, err)
	p.stdin = terminal
	p.copying.Go(func() {
		defer terminal.Close()
		_, _ = io.Copy(p.stdout, terminal) // which ends in an error when the process does
	})
	return p
}

var roomy = pty.Winsize{Rows: 40, Cols: 160}

func (p *process) await(text string) *process {
	p.t.Helper()
	redistest.Eventually(p.t, "the output "+text, func() bool { return strings.Contains(p.stdout.String()+p.stderr.String(), text) })
	return p
}

func (p *process) typeIn(text string) *process {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, text)
	require.NoError(p.t, err)
	return p
}

func (p *process) interrupt() result {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(os.Interrupt))
	return p.wait()
}

func (p *process) wait() result {
	_ = p.cmd.Wait() // the exit code tells
	p.copying.Wait()
	return result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// pipe runs the command to its end on the given standard input.
func (c cli) pipe(stdin string, args ...string) result {
	c.t.Helper()
	p := c.start(args...)
	_, _ = io.WriteString(p.stdin, stdin) // a command that fails stops reading
	_ = p.stdin.Close()
	return p.wait()
}

func (c cli) run(args ...string) result {
	c.t.Helper()
	return c.pipe("", args...)
}

// ok returns the output of a command that must succeed.
func (c cli) ok(args ...string) string {
	c.t.Helper()
	r := c.run(args...)
	require.Zero(c.t, r.code, "%v: %+v", args, r)
	return r.stdout
}

// fails checks a command's exit code, and a part of its complaint.
func (c cli) fails(code int, complaint string, args ...string) result {
	c.t.Helper()
	r := c.run(args...)
	require.Equal(c.t, code, r.code, "%v: %+v", args, r)
	require.Contains(c.t, r.stderr, complaint)
	return r
}

// records parses the output of --json.
func records(t *testing.T, out string) (all []map[string]any) {
	t.Helper()
	for line := range strings.Lines(out) {
		var record map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &record), line)
		all = append(all, record)
	}
	return all
}

func column(t *testing.T, out, field string) (values []any) {
	t.Helper()
	for _, record := range records(t, out) {
		values = append(values, record[field])
	}
	return values
}

func (c cli) queue(name string) *queue.Queue[string] {
	q, err := queue.New[string](c.rdb, name, queue.Config{Logger: zap.NewNop()})
	require.NoError(c.t, err)
	return q
}

func (c cli) group(fanout, name string) *queue.Queue[string] {
	f, err := queue.NewFanout[string](c.rdb, fanout, queue.Config{})
	require.NoError(c.t, err)
	q, err := f.Group(c.t.Context(), name)
	require.NoError(c.t, err)
	return q
}

func (c cli) enqueue(name, payload string, opts ...queue.Option) {
	_, err := c.queue(name).Enqueue(c.t.Context(), payload, opts...)
	require.NoError(c.t, err)
}

// bury makes a dead letter on a queue with no ready job.
func (c cli) bury(name, id, payload, reason string) {
	c.enqueue(name, payload, queue.ID(id), queue.Header("tenant", "acme"))
	job, err := c.queue(name).Fetch(c.t.Context())
	require.NoError(c.t, err)
	require.NoError(c.t, job.Done(c.t.Context(), queue.Permanent(errors.New(reason))))
}

// work runs a worker until the test ends.
func (c cli) work(name string, h redisbus.Handler[string]) {
	ended := make(chan error)
	go func() { ended <- c.queue(name).Work(c.t.Context(), h, queue.WorkerConfig{Concurrency: 1}) }()
	c.t.Cleanup(func() { require.NoError(c.t, <-ended) })
	redistest.Eventually(c.t, "the worker", func() bool { return c.stats(name).Workers == 1 })
}

func succeed(context.Context, *redisbus.Message[string]) error { return nil }

func (c cli) stats(name string) queue.Stats {
	stats, err := c.queue(name).Stats(c.t.Context())
	require.NoError(c.t, err)
	return stats
}

func (c cli) jobs(name string, state queue.State) []queue.JobInfo {
	jobs, _, err := c.queue(name).Admin().Jobs(c.t.Context(), state, "", 1000)
	require.NoError(c.t, err)
	return jobs
}

func (c cli) ready(name string) (payloads []string) {
	for _, job := range c.jobs(name, queue.Ready) {
		payloads = append(payloads, string(job.Payload))
	}
	return payloads
}

// hostile would retitle, clear and reverse a terminal.
const hostile = "\x1b]0;owned\a\u009b2J\x7f\u202e\r"

func requireHarmless(t *testing.T, out string) {
	t.Helper()
	require.False(t, strings.ContainsAny(out, "\x1b\a\u009b\x7f\u202e\r"), "%q", out)
}
