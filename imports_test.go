package redisbus_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A program that only sends and receives compiles go-redis, zap, the JSON
// decoder and what those need: no miniredis, OpenTelemetry, protobuf or CLI library.
func TestCorePackagesStayLight(t *testing.T) {
	t.Parallel()
	const module = "github.com/redisbus/redisbus"
	allowed := compiledModules(t, "github.com/redis/go-redis/v9", "go.uber.org/zap", "github.com/goccy/go-json")
	allowed = append(allowed, module)

	for _, pkg := range []string{"", "/codec", "/pubsub/...", "/queue/...", "/keyspace/...", "/sentinel/...", "/lock/..."} {
		heavy := slices.DeleteFunc(compiledModules(t, module+pkg), func(dep string) bool {
			locksPool := pkg == "/lock/..." && dep == "github.com/jackc/puddle/v2"
			return locksPool || slices.Contains(allowed, dep) || strings.HasPrefix(dep, "golang.org/x/")
		})
		require.Empty(t, heavy, "compiled by %s", module+pkg)
	}
}

// compiledModules returns the modules that importing pkgs compiles.
func compiledModules(t *testing.T, pkgs ...string) []string {
	t.Helper()
	args := append([]string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, pkgs...)
	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", args...)
	list.Stderr = &stderr
	out, err := list.Output()
	require.NoError(t, err, stderr.String())
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}
