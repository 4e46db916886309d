package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

// million returns a million JSON payloads of 169 bytes.
func million() []string {
	payloads := make([]string, 1_000_000)
	for i := range payloads {
		payloads[i] = fmt.Sprintf(`{"id":%d,"customer":"ada@example.com","currency":"EUR","cents":12900,"paid":true,`+
			`"items":[{"sku":"A-100","n":2},{"sku":"B-200","n":1}],"note":"leave at the door 2"}`, 1_000_000+i)
	}
	return payloads
}

func runCommand(b *testing.B, server *redistest.Server, args ...string) {
	b.Helper()
	cmd := exec.Command(os.Args[0], append(args, "--url", "redis://"+server.Addr)...)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	out, err := cmd.CombinedOutput()
	require.NoError(b, err, string(out))
}

// The whole process, with 100 queues and a million jobs.
func BenchmarkStats(b *testing.B) {
	server, payloads := redistest.Start(b), million()
	for i := range 100 {
		q, err := queue.New[string](server.Client(), fmt.Sprint("queue-", i), queue.Config{})
		require.NoError(b, err)
		_, err = q.EnqueueBatch(b.Context(), payloads[i*10_000:][:10_000])
		require.NoError(b, err)
	}
	for b.Loop() {
		runCommand(b, server, "stats")
	}
}

// The whole process on a file, beside the library on payloads in memory.
func BenchmarkEnqueueAMillion(b *testing.B) {
	server, payloads, file := redistest.Start(b), million(), filepath.Join(b.TempDir(), "jobs.jsonl")
	require.NoError(b, os.WriteFile(file, []byte(strings.Join(payloads, "\n")), 0o600))
	rdb := server.Client()
	q, err := queue.New[string](rdb, "jobs", queue.Config{})
	require.NoError(b, err)
	measure := func(name string, send func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				send(b)
				b.StopTimer()
				require.EqualValues(b, len(payloads), rdb.LLen(b.Context(), "jobs").Val())
				require.NoError(b, rdb.FlushAll(b.Context()).Err())
				b.StartTimer()
			}
			b.ReportMetric(float64(b.N*len(payloads))/b.Elapsed().Seconds(), "jobs/s")
		})
	}
	measure("command", func(b *testing.B) { runCommand(b, server, "enqueue", "jobs", "--file", file) })
	measure("library", func(b *testing.B) {
		_, err := q.EnqueueBatch(b.Context(), payloads)
		require.NoError(b, err)
	})
}
