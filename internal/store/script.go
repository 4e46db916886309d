package store

import (
	"embed"
	"regexp"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/topology"
)

//go:embed lua/*.lua
var luaFiles embed.FS

var (
	cancelScript   = load("cancel")
	concludeScript = load("conclude")
	controlScript  = load("control")
	deadScript     = load("dead")
	dismissScript  = load("dismiss")
	enqueueScript  = load("enqueue")
	exchangeScript = load("exchange")
	pageScript     = load("page")
	purgeScript    = load("purge")
	statsScript    = load("stats")
	workersScript  = load("workers")
)

type script struct{ source, sha string }

var includeLine = regexp.MustCompile(`--#include (\w+)`)

// load returns a script with the files that it includes in place.
func load(name string) *script {
	source := includeLine.ReplaceAllStringFunc(readLua(name), func(line string) string {
		return readLua(includeLine.FindStringSubmatch(line)[1])
	})
	return &script{source, redis.NewScript(source).Hash()}
}

func readLua(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}

// run fills in the command's first two arguments and sends it by hash, and
// again in full if Redis lacks the script. go-redis's Script cannot do that in
// a pipeline.
func (s *script) run(command []any, send func([]any) (*redis.Cmd, error)) (*redis.Cmd, error) {
	command[0], command[1] = "evalsha", &s.sha
	cmd, err := send(command)
	if err != nil && topology.HasCode(err, "NOSCRIPT") {
		command[0], command[1] = "eval", &s.source
		return send(command)
	}
	return cmd, err
}
