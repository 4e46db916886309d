package store

import (
	"context"
	"errors"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/topology"
)

// These sets list the names in use, so that nothing needs KEYS. They are in
// slots of their own, and no job depends on them.
const (
	QueueRegistry  = "redisbus:queues"
	FanoutRegistry = "redisbus:fanouts"
)

// Names returns a registry's names, sorted.
func (s Server) Names(ctx context.Context, registry string) ([]string, error) {
	names, err := ask(ctx, s.Topology, registry, func(node *redis.Client) (names []string, err error) {
		members := node.SScan(ctx, registry, 0, "", 1000).Iterator()
		names = slices.Collect(members.Vals(ctx))
		return names, members.Err()
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// ask runs plain commands that are safe to repeat on the master for key.
func ask[T any](ctx context.Context, t topology.Topology, key string, fn func(*redis.Client) (T, error)) (T, error) {
	return persist(ctx, func() (value T, err error) {
		err = t.Call(ctx, key, func(node *redis.Client) (err error) {
			value, err = fn(node)
			return err
		})
		return value, err
	})
}

func (s *Store) registry() string {
	if s.isFanout {
		return FanoutRegistry
	}
	return QueueRegistry
}

// Announce lists the store in its registry and checks the eviction policy, on
// first use. With again, it lists the store anew. It logs its failure, since
// jobs flow without it.
func (s *Store) Announce(ctx context.Context, again bool) error {
	const limit, retryAfter = time.Second, 10 * time.Second
	at := s.announceAt.Load()
	due := at != math.MaxInt64 && time.Now().UnixNano() >= at
	if !due && !again {
		return nil
	}
	s.announceAt.Store(math.MaxInt64)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := invoke.Await(ctx, func() (struct{}, error) {
		if due {
			s.checkEviction(ctx)
		}
		return struct{}{}, s.Topology.Call(ctx, s.registry(), func(node *redis.Client) error {
			return node.SAdd(ctx, s.registry(), s.Name).Err()
		})
	})
	if err != nil && !errors.Is(err, context.Canceled) {
		s.Log.Warn("cannot list the queue for inspection", zap.String("queue", s.Name), zap.Error(err))
	}
	if topology.Transient(err) || topology.HasCode(err, "OOM") {
		s.announceAt.Store(time.Now().Add(retryAfter).UnixNano())
	}
	return err
}

var evictsAnyKey = regexp.MustCompile(`maxmemory_policy:(allkeys-\w+)`)

func (s *Store) checkEviction(ctx context.Context) {
	// A server that will not tell is no reason to complain.
	_ = s.Topology.Call(ctx, s.key, func(node *redis.Client) error {
		if match := evictsAnyKey.FindStringSubmatch(node.Info(ctx, "memory").Val()); match != nil {
			s.Log.Error("the eviction policy can delete a whole queue: run CONFIG SET maxmemory-policy noeviction",
				zap.String("queue", s.Name), zap.String("policy", match[1]))
		}
		return nil
	})
}

func (s *Store) unlist(ctx context.Context) error {
	s.announceAt.Store(0)
	_, err := ask(ctx, s.Topology, s.registry(), func(node *redis.Client) (int64, error) {
		return node.SRem(ctx, s.registry(), s.Name).Result()
	})
	return err
}
