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

// call is a script with its keys and arguments. It can be sent again and again,
// but not concurrently.
type call struct {
	script  *topology.Script
	name    string
	command []any
}

// newCall makes the lock the first of its keys. rest has the others and then
// the arguments.
func newCall(script *topology.Script, keys int, name string, rest ...any) call {
	return call{script, name, append(append(make([]any, 2, 4+len(rest)), keys, name), rest...)}
}

func (l *Locker) acquireCall(name, holder string) call {
	lease, tombstone := l.cfg.Lease.Milliseconds(), tombstoneOf(name, holder)
	if l.cfg.Fencing {
		return newCall(acquireScript, 2, name, counterOf(name), holder, lease, tombstone)
	}
	return newCall(acquireScript, 1, name, holder, lease, tombstone)
}

func (l *Locker) releaseCall(name, holder string) call {
	return newCall(releaseScript, 1, name, holder, channelOf(name), l.sharded(name))
}

// burialCall is a release that leaves a tombstone. That refuses a request to
// acquire that is still on its way, and is a write for replicas to confirm.
func (l *Locker) burialCall(name, holder string) call {
	release := l.releaseCall(name, holder)
	release.command = append(release.command, tombstoneOf(name, holder), tombstoneLife.Milliseconds())
	return release
}

// eval sends a call once. If replicas did not confirm, there is both a reply and
// an error.
func (l *Locker) eval(ctx context.Context, via topology.Replication, c call) (*redis.Cmd, error) {
	cmd, err := c.script.Run(c.command, func(args []any) (*redis.Cmd, error) {
		return via.Write(ctx, l.wires, c.name, args...)
	})
	if err != nil && strings.Contains(err.Error(), "WRONGTYPE") { // servers wrap a script's error differently
		err = fmt.Errorf("the name is a key that holds other data: %w", err)
	}
	return cmd, err
}

// evalHeld is eval for a script that says whether the holder had the lock.
func (l *Locker) evalHeld(ctx context.Context, via topology.Replication, c call) (held bool, err error) {
	cmd, err := l.eval(ctx, via, c)
	if reply, answered := cmd.Val().(int64); answered && reply == 0 {
		return false, nil // which needs no replica's word
	}
	return err == nil, err
}
