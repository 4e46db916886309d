package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/keyspace"
)

const (
	eviction    check = "eviction"
	persistence check = "persistence"
	replicas    check = "replicas"
	keyEvents   check = "keyspace"
)

// examineServer goes by INFO, which managed servers allow where they forbid CONFIG.
func examineServer(ctx context.Context, node *redis.Client) []finding {
	info, err := node.InfoMap(ctx).Result()
	if err != nil {
		return []finding{eviction.cannotTell(err), persistence.cannotTell(err), replicas.cannotTell(err)}
	}
	save, err := node.ConfigGet(ctx, "save").Result()
	neverSaves := err == nil && len(save) > 0 && save["save"] == ""
	return []finding{examineEviction(info["Memory"]), examinePersistence(info["Persistence"], neverSaves), examineReplicas(info["Replication"])}
}

func examineEviction(memory map[string]string) finding {
	const fix = "CONFIG SET maxmemory-policy noeviction"
	switch policy := memory["maxmemory_policy"]; {
	case policy == "":
		return eviction.cannotTell(errors.New("INFO does not give the policy"))
	case policy == "noeviction":
		return eviction.ok("noeviction: a full server refuses new jobs, and keeps those it has")
	case !strings.HasPrefix(policy, "allkeys"):
		return eviction.found(risky, policy+" spares jobs, but can evict locks and the record of recent job IDs", fix)
	case memory["maxmemory"] == "0":
		return eviction.found(risky, policy+" can delete whole queues as soon as maxmemory is set", fix)
	default:
		return eviction.found(faulty, policy+" deletes whole queues when memory is full", fix)
	}
}

func examinePersistence(p map[string]string, neverSaves bool) finding {
	const fix = "CONFIG SET appendonly yes, and the same in redis.conf"
	switch {
	case p["aof_enabled"] == "":
		return persistence.cannotTell(errors.New("INFO does not give the persistence"))
	case p["aof_last_write_status"] == "err" || p["rdb_last_bgsave_status"] == "err":
		return persistence.found(faulty, "the last write to disk failed", "see the server's log, and free or repair the disk")
	case p["aof_enabled"] == "1":
		return persistence.ok("the append-only file is on")
	case neverSaves:
		return persistence.found(faulty, "nothing is saved, so a restart loses every job", fix)
	default:
		return persistence.found(risky, "the append-only file is off, so a crash loses every job since the last snapshot", fix)
	}
}

func examineReplicas(replication map[string]string) finding {
	online := 0
	for _, value := range replication {
		if strings.Contains(value, "state=online") {
			online++
		}
	}
	switch connected := replication["connected_slaves"]; {
	case connected == "":
		return replicas.cannotTell(errors.New("INFO does not give the replication"))
	case replication["role"] != "master":
		return replicas.found(faulty, "this server is a replica, and takes no jobs", "use the URL of its master, or of a sentinel")
	case connected == "0":
		return replicas.found(risky, "there is no replica, so jobs go with this machine", "add one with REPLICAOF, under Sentinel or Cluster")
	case fmt.Sprint(online) != connected:
		return replicas.found(risky, fmt.Sprintf("%d of %s replicas are online", online, connected), "let the others finish their sync, or see their logs")
	default:
		return replicas.ok(counted(online, "replica") + " online")
	}
}

// examineKeyspace starts a real watcher, which can tell even where CONFIG is forbidden.
func (a *app) examineKeyspace(ctx context.Context) finding {
	var doubt atomic.Pointer[string]
	ignore := func(context.Context, keyspace.Event) error { return nil }
	watcher, err := keyspace.Watch(ctx, a.rdb, ignore, keyspace.Config{
		Keys: probeName, Logger: warnings(func(message string) { doubt.Store(&message) }),
	})
	if err == nil {
		err = watcher.Close(ctx)
	}
	switch {
	case errors.Is(err, keyspace.ErrDisabled):
		return keyEvents.found(risky, "some or all events are off, which matters only to watchers", inFlagTerms(err).Error())
	case err != nil:
		return keyEvents.cannotTell(err)
	case doubt.Load() != nil:
		return keyEvents.cannotTell(errors.New(*doubt.Load()))
	default:
		return keyEvents.ok("events are on")
	}
}
