package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/keyspace"
)

const (
	rights check = "acl"

	// probeName is a key and a channel that nothing uses.
	probeName = "redisbus:{doctor}:probe"
)

// commandsByArity are those that queues, pub/sub and locks run, in scripts too, by a
// number of arguments that each accepts.
var commandsByArity = [][]string{
	0: {"info", "ping", "time", "unsubscribe", "punsubscribe", "sunsubscribe"},
	1: {"del", "exists", "get", "hgetall", "hkeys", "hlen", "hvals", "llen", "pttl", "rpop", "zcard", "subscribe", "psubscribe", "ssubscribe"},
	2: {
		"brpop", "eval", "evalsha", "hdel", "hexists", "hget", "hmget", "hscan", "incrby", "lindex", "lpush", "pexpire", "rpush",
		"sadd", "set", "srem", "sscan", "wait", "zrem", "zscore", "publish", "spublish",
	},
	3: {
		"hincrby", "hset", "hsetnx", "lrange", "ltrim", "zadd", "zcount", "zlexcount",
		"zrange", "zrangebylex", "zrangebyscore", "zremrangebylex", "zremrangebyrank",
	},
	5: {"blmove"},
}

// probe is a command that needs a right, and the ACL rule that grants it. None
// would touch a job or reach a listener, even if it were run.
type probe struct {
	rule    string
	command []any
}

func probesFor(queues, channels []string) (probes []probe) {
	for arity, commands := range commandsByArity {
		for _, name := range commands {
			probes = append(probes, probe{"+" + name, append([]any{name}, slices.Repeat([]any{probeName}, arity)...)})
		}
	}
	// BRPOP needs both to read and to write its keys, as scripts do.
	probes = append(probes, probe{"~redisbus:*", []any{"brpop", probeName, "never"}}, probe{"~redisbus:*", []any{"brpop", "redisbus:queues", "never"}})
	for _, name := range queues {
		probes = append(probes, probe{"~" + aclGlob(name), []any{"brpop", name, "never"}})
	}
	for _, name := range channels {
		probes = append(probes, probe{"&" + aclGlob(name), []any{"subscribe", name}})
	}
	if len(channels) == 0 {
		probes = append(probes, probe{"&*", []any{"subscribe", probeName}})
	}
	return probes
}

// aclGlob matches a name with one word, so that no part of it becomes another rule.
func aclGlob(name string) string { return strings.ReplaceAll(keyspace.Escape(name), " ", "?") }

// examineRights names the ACL rules that the URL's user lacks.
func examineRights(ctx context.Context, node *redis.Client, queues, channels []string) []finding {
	missing, err := missingRules(ctx, node, probesFor(queues, channels))
	user := cmp.Or(node.Options().Username, "default")
	switch {
	case err != nil:
		return []finding{rights.cannotTell(err)}
	case len(missing) == 0:
		return []finding{rights.ok(fmt.Sprintf("user %q has the rights that redisbus needs", user))}
	case slices.Equal(missing, []string{"&*"}):
		return []finding{rights.found(risky, fmt.Sprintf("user %q may not use every channel", user), "check those that it needs with --channel")}
	}
	rules := strings.Join(missing, " ")
	return []finding{rights.found(faulty, fmt.Sprintf("user %q lacks %s", user, rules), fmt.Sprintf("ACL SETUSER %s %s", user, rules))}
}

// missingRules queues the probes in a transaction that is never executed. Redis
// checks rights on queueing, and unlike ACL DRYRUN that needs no admin rights.
func missingRules(ctx context.Context, node *redis.Client, probes []probe) (missing []string, err error) {
	conn := node.EphemeralConn() // closing it discards the transaction, and it never reconnects
	defer conn.Close()
	if err := conn.Do(ctx, "multi").Err(); err != nil {
		return nil, fmt.Errorf("rights are checked inside MULTI: %w", err)
	}
	for _, p := range probes {
		err := conn.Do(ctx, p.command...).Err()
		if _, replied := errors.AsType[redis.Error](err); err != nil && !replied {
			return nil, err
		}
		// A probe for a command may be refused its key, and one for a key its command.
		if redis.IsPermissionError(err) && strings.Contains(err.Error(), "to run the") == strings.HasPrefix(p.rule, "+") {
			missing = append(missing, p.rule)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), nil
}
