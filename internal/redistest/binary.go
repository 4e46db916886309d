package redistest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
)

var errNoBinary = errors.New(`no redis-server or valkey-server on PATH; install one, set REDIS_SERVER, or run "make test"`)

// skipped counts the tests that found no server binary.
var skipped atomic.Int64

// binary is a server executable and the Redis version whose commands it has.
type binary struct {
	path         string
	major, minor int
}

// requireBinary returns the server to test against, or ends the test.
func requireBinary(t TB) binary {
	t.Helper()
	bin, err := findBinary()
	if errors.Is(err, errNoBinary) && os.Getenv("REDISBUS_REQUIRE_REDIS") != "1" {
		skipped.Add(1)
		t.Skipf("redistest: %v", err)
	}
	must(t, err, "find a server")
	return bin
}

var findBinary = sync.OnceValues(func() (binary, error) {
	if path := os.Getenv("REDIS_SERVER"); path != "" {
		return inspectBinary(path)
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return inspectBinary(path)
		}
	}
	return binary{}, errNoBinary
})

func inspectBinary(path string) (binary, error) {
	banner, err := exec.Command(path, "--version").Output()
	if err != nil {
		return binary{}, fmt.Errorf("%s --version: %w", path, err)
	}
	if !strings.HasPrefix(string(banner), "Redis") {
		return binary{path: path, major: 7, minor: 2}, nil // Valkey
	}
	bin := binary{path: path}
	if _, err := fmt.Sscanf(string(banner), "Redis server v=%d.%d", &bin.major, &bin.minor); err != nil {
		return binary{}, fmt.Errorf("%s: no version in %q: %w", path, banner, err)
	}
	return bin, nil
}
