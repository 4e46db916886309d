// Package store keeps jobs in Redis. Every change of a job's state is one Lua
// script that handles a bounded number of jobs. docs/storage.md describes the
// format.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/topology"
)

// patience is how long a call rides out transient faults, if its context
// allows. It outlasts a failover and topology.ReplicaGrace.
const patience = 30 * time.Second

// Server is the Redis that stores are kept in.
type Server struct {
	Topology topology.Topology
	Replicas int // as in topology.Replication
	Log      *zap.Logger
}

// Store is one queue, or one fan-out. A fan-out's Store only sends, cancels
// and keeps groups; each group has a Store of its own.
type Store struct {
	Server
	Name string

	key      string // the ready list, or a fan-out's table of groups
	prefix   string // of every other key
	isFanout bool
	groupOf  *Store // the fan-out that registered this queue, if any

	announceAt atomic.Int64 // Unix ns after which Announce has work to do
}

// Queue returns the Store whose ready list is name.
func (s Server) Queue(name string) (*Store, error) {
	tag := topology.HashTag(name)
	switch {
	case name == "":
		return nil, errors.New("the queue's name is empty")
	case strings.Contains(tag, "}"):
		return nil, fmt.Errorf("queue name %q has a } that closes no hash tag, so its keys could not share a Cluster slot", name)
	}
	return &Store{Server: s, Name: name, key: name, prefix: fmt.Sprintf("redisbus:{%s}:%d:%s:", tag, len(name), name)}, nil
}

// Fanout returns the Store of a fan-out.
func (s Server) Fanout(name string) (*Store, error) {
	switch {
	case name == "":
		return nil, errors.New("the fan-out's name is empty")
	case strings.ContainsAny(name, "{}"):
		return nil, fmt.Errorf("fan-out name %q has a brace, but the whole name is its groups' hash tag", name)
	}
	prefix := "redisbus:{" + name + "}:fanout:"
	return &Store{Server: s, Name: name, key: prefix + "groups", prefix: prefix, isFanout: true}, nil
}

// Wrap names the store in an error.
func (s *Store) Wrap(err error) error {
	switch {
	case err == nil:
		return nil
	case s.isFanout:
		return fmt.Errorf("fan-out %q: %w", s.Name, explain(err))
	}
	return fmt.Errorf("queue %q: %w", s.Name, explain(err))
}

func explain(err error) error {
	switch {
	case topology.HasCode(err, "OOM"):
		return fmt.Errorf("maxmemory is reached: let workers drain the queues, or raise it: %w", err)
	case strings.Contains(err.Error(), "WRONGTYPE"):
		return fmt.Errorf("one of its keys holds other data: remove that key, or choose another name: %w", err)
	}
	return err
}

// try runs a script once.
func (s *Store) try(ctx context.Context, via topology.Caller, script *topology.Script, args ...any) (*redis.Cmd, error) {
	return script.Run(s.command(0, args...), func(command []any) (*redis.Cmd, error) {
		cmd := topology.Once(ctx, command...)
		return cmd.Cmd, via.Call(ctx, s.key, func(node *redis.Client) error {
			// Pipelines have their own pool, which blocked commands cannot use up.
			_, err := node.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Process(ctx, cmd) })
			return err
		})
	})
}

// tryWrite runs a script once, and has the replicas confirm it.
func (s *Store) tryWrite(ctx context.Context, script *topology.Script, command []any) (*redis.Cmd, error) {
	return script.Run(command, func(command []any) (*redis.Cmd, error) {
		return topology.Replication{Replicas: s.Replicas, Log: s.Log}.Write(ctx, s.Topology, s.key, command...)
	})
}

// command returns a script call with room for more arguments. script.Run fills
// in the first two.
func (s *Store) command(room int, args ...any) []any {
	return append(append(make([]any, 0, 5+len(args)+room), nil, nil, 2, &s.key, &s.prefix), args...)
}

// run runs a script that is safe to repeat.
func (s *Store) run(ctx context.Context, script *topology.Script, args ...any) (*redis.Cmd, error) {
	return persist(ctx, func() (*redis.Cmd, error) { return s.try(ctx, s.Topology, script, args...) })
}

// write is run with the replicas' confirmation.
func (s *Store) write(ctx context.Context, script *topology.Script, args ...any) (*redis.Cmd, error) {
	return persist(ctx, func() (*redis.Cmd, error) { return s.tryWrite(ctx, script, s.command(0, args...)) })
}

// strings runs a script whose reply is a list of strings.
func (s *Store) strings(ctx context.Context, script *topology.Script, args ...any) ([]string, error) {
	cmd, err := s.run(ctx, script, args...)
	if err != nil {
		return nil, err
	}
	return cmd.StringSlice()
}

// persist repeats an attempt through transient faults, and returns as soon as
// ctx ends.
func persist[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	var fault error
	for failures, start := 1, time.Now(); ; failures++ {
		value, err := invoke.Await(ctx, attempt)
		switch {
		case err != nil && ctx.Err() != nil && fault != nil:
			return value, fmt.Errorf("%w, after: %w", ctx.Err(), fault)
		case ctx.Err() != nil || !topology.Transient(err) || time.Since(start) > patience:
			return value, err
		}
		fault = err
		backoff.Sleep(ctx, backoff.Reconnect(failures))
	}
}
