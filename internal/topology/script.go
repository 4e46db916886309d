package topology

import "github.com/redis/go-redis/v9"

// Script is Lua that can be sent in a pipeline, where go-redis's own Script
// does not recover from NOSCRIPT.
type Script struct{ source, sha string }

// NewScript returns the Script with this source.
func NewScript(source string) *Script {
	return &Script{source, redis.NewScript(source).Hash()}
}

// Run fills in the command's first two arguments and sends it by hash, and
// again in full if Redis lacks the script.
func (s *Script) Run(command []any, send func([]any) (*redis.Cmd, error)) (*redis.Cmd, error) {
	command[0], command[1] = "evalsha", s.sha
	cmd, err := send(command)
	if err != nil && HasCode(err, "NOSCRIPT") {
		command[0], command[1] = "eval", s.source
		return send(command)
	}
	return cmd, err
}
