package lock

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/topology"
)

var (
	//go:embed lua/acquire.lua
	acquireLua string
	//go:embed lua/renew.lua
	renewLua string
	//go:embed lua/recount.lua
	recountLua string
	//go:embed lua/release.lua
	releaseLua string
	//go:embed lua/inspect.lua
	inspectLua string

	acquireScript = topology.NewScript(acquireLua)
	renewScript   = topology.NewScript(renewLua)
	recountScript = topology.NewScript(recountLua)
	releaseScript = topology.NewScript(releaseLua)
	inspectScript = topology.NewScript(inspectLua)
)

// beside returns Redisson's name for something that belongs to a lock.
func beside(prefix, name string) string {
	if strings.Contains(name, "{") {
		return prefix + ":" + name
	}
	return prefix + ":{" + name + "}"
}

func channelOf(name string) string { return beside("redisson_lock__channel", name) }
func counterOf(name string) string { return beside("redisson_lock_token", name) }

// tombstoneLife outlasts the time for which TCP resends on a closed socket.
const tombstoneLife = 2 * time.Minute

// tombstoneOf names the key that keeps a holder from taking a lock again.
func tombstoneOf(name, holder string) string {
	return beside("redisbus_lock_released", name) + ":" + holder
}

// sharesSlot reports whether a Cluster puts what belongs to a lock in its slot.
// Stray braces in the name prevent that.
func sharesSlot(name string) bool {
	return topology.HashTag(channelOf(name)) == topology.HashTag(name)
}

// sharded reports whether a lock has a shard channel as well as a plain one.
// Redisson uses either, depending on its version and settings.
func (l *Locker) sharded(name string) bool { return l.topology.IsCluster() && sharesSlot(name) }

func (l *Locker) checkName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case l.cfg.Fencing && l.topology.IsCluster() && !sharesSlot(name):
		return errors.New("the name's braces put its fencing counter in another slot: use none, or a whole hash tag")
	}
	return nil
}

// unconfirmed is for writes that a failover may undo without harm, or that
// cannot be repeated until they are confirmed.
var unconfirmed = topology.Replication{Replicas: -1}

// eval sends a script once, with the lock as its first key. rest has its other
// keys and then its arguments. If replicas did not confirm, there is both a
// reply and an error.
func (l *Locker) eval(ctx context.Context, via topology.Replication, script *topology.Script, keys int, name string, rest ...any) (*redis.Cmd, error) {
	command := append(append(make([]any, 2, 4+len(rest)), keys, name), rest...)
	cmd, err := script.Run(command, func(args []any) (*redis.Cmd, error) {
		return via.Write(ctx, l.wires, name, args...)
	})
	if err != nil && strings.Contains(err.Error(), "WRONGTYPE") { // servers wrap a script's error differently
		err = fmt.Errorf("the name is a key that holds other data: %w", err)
	}
	return cmd, err
}

// evalHeld is eval for a script that says whether the holder had the lock.
func (l *Locker) evalHeld(ctx context.Context, via topology.Replication, script *topology.Script, name string, args ...any) (held bool, err error) {
	cmd, err := l.eval(ctx, via, script, 1, name, args...)
	if reply, answered := cmd.Val().(int64); answered && reply == 0 {
		return false, nil // which needs no replica's word
	}
	return err == nil, err
}

// release frees a lock. If a request to acquire it may still be on its way, it
// leaves a tombstone that refuses that request.
func (l *Locker) release(ctx context.Context, via topology.Replication, name, holder string, unanswered bool) (*redis.Cmd, error) {
	args := []any{holder, channelOf(name), l.sharded(name)}
	if unanswered {
		args = append(args, tombstoneOf(name, holder), tombstoneLife.Milliseconds())
	}
	return l.eval(ctx, via, releaseScript, 1, name, args...)
}
