// Package redistest starts throwaway Redis deployments on loopback and injects
// faults into them: miniredis, a real server with or without TLS and replicas,
// Sentinel, Cluster, and a TCP proxy that loses traffic on demand.
//
// The server binary is $REDIS_SERVER, or else redis-server or valkey-server on
// PATH. Without one, a test that needs it is skipped, or fails if
// REDISBUS_REQUIRE_REDIS=1.
//
// Everything started here ends with the test. A step that fails, or does not
// happen in time, fails the test, so call from the test's own goroutine.
package redistest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

// TB is the part of [testing.TB] that this package uses, so that a program
// that is not a test can start servers too.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// Main is a package's TestMain. It silences go-redis's logger, runs the tests,
// says how many were skipped for want of a server, fails if a goroutine leaked,
// and exits.
func Main(m *testing.M) {
	logging.Disable()
	code := m.Run()
	reportSkipped()
	if code == 0 {
		if err := findLeaks(); err != nil {
			fmt.Fprintln(os.Stderr, "redistest:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// findLeaks outwaits go-redis, whose dials and probes notice only between
// attempts that their client was closed.
func findLeaks() error {
	deadline := time.Now().Add(10 * time.Second)
	for {
		if err := goleak.Find(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// reportSkipped prefers the terminal, because "go test ./..." hides what a
// passing package prints.
func reportSkipped() {
	n := skipped.Load()
	if n == 0 {
		return
	}
	out := os.Stderr
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		out = terminal
	}
	dir, _ := os.Getwd()
	fmt.Fprintf(out, "%s: skipped %d tests: %v\n", dir, n, errNoBinary)
}

// must fails the test if a step of a fixture did.
func must(t TB, err error, step string) {
	t.Helper()
	if err != nil {
		t.Fatalf("redistest: %s: %v", step, err)
	}
}

// tweaked returns opts after applying each tweak to it.
func tweaked[O any](opts *O, tweaks []func(*O)) *O {
	for _, tweak := range tweaks {
		tweak(opts)
	}
	return opts
}

// closeAtCleanup returns c, which the test is free to close earlier.
func closeAtCleanup[C interface{ Close() error }](t TB, c C) C {
	t.Cleanup(func() { _ = c.Close() })
	return c
}
