package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/topology"
)

const (
	doorbellBlock = 10 * time.Second
	popBlock      = 30 * time.Second
)

// AwaitBell blocks until it takes the token that a script leaves for one idle
// worker. It reports false if none came for a while.
func (s *Store) AwaitBell(ctx context.Context, links *topology.Links) (bool, error) {
	return s.block(ctx, links, func(node *redis.Client) error {
		return node.BRPop(ctx, doorbellBlock, s.prefix+"bell").Err()
	})
}

// AwaitReady blocks until the ready list has a job, whoever pushed it, and
// takes nothing. It reports false if none came for a while.
func (s *Store) AwaitReady(ctx context.Context, links *topology.Links) (bool, error) {
	return s.block(ctx, links, func(node *redis.Client) error {
		return node.BLMove(ctx, s.key, s.key, "RIGHT", "RIGHT", doorbellBlock).Err()
	})
}

// Pop takes a job for good, with BRPOP. It reports false if none came for a
// while, or if Unblock ended the wait.
func (s *Session) Pop(ctx context.Context, links *topology.Links) (element string, ok bool, err error) {
	popped := new([]string)
	ok, err = s.block(ctx, links, func(node *redis.Client) (err error) {
		*popped, err = node.BRPop(ctx, popBlock, s.stopKey(), s.key).Result()
		return err
	})
	if !ok || (*popped)[0] != s.key {
		return "", false, err
	}
	return (*popped)[1], true, nil
}

// Unblock ends n of this session's calls to Pop. Closing their sockets instead
// would lose a job popped at that instant.
func (s *Session) Unblock(ctx context.Context, n int) error {
	return s.onStopKey(ctx, func(pipe redis.Pipeliner) {
		pipe.LPush(ctx, s.stopKey(), slices.Repeat([]any{1}, n)...)
		pipe.PExpire(ctx, s.stopKey(), popBlock)
	})
}

// ClearUnblock removes what Unblock left over.
func (s *Session) ClearUnblock(ctx context.Context) error {
	return s.onStopKey(ctx, func(pipe redis.Pipeliner) { pipe.Del(ctx, s.stopKey()) })
}

func (s *Session) onStopKey(ctx context.Context, queue func(redis.Pipeliner)) error {
	_, err := invoke.Await(ctx, func() (struct{}, error) {
		return struct{}{}, s.via.Call(ctx, s.key, func(node *redis.Client) error {
			pipe := node.Pipeline()
			queue(pipe)
			_, err := pipe.Exec(ctx)
			return err
		})
	})
	return err
}

func (s *Session) stopKey() string { return s.prefix + "stop:" + s.id }

func (s *Store) block(ctx context.Context, links *topology.Links, wait func(*redis.Client) error) (bool, error) {
	return invoke.Await(ctx, func() (bool, error) {
		err := links.Call(ctx, s.key, wait)
		if errors.Is(err, redis.Nil) {
			return false, nil
		}
		return err == nil, err
	})
}
