package store

import (
	"embed"
	"regexp"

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

var includeLine = regexp.MustCompile(`--#include (\w+)`)

// load returns a script with the files that it includes in place.
func load(name string) *topology.Script {
	source := includeLine.ReplaceAllStringFunc(readLua(name), func(line string) string {
		return readLua(includeLine.FindStringSubmatch(line)[1])
	})
	return topology.NewScript(source)
}

func readLua(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}
