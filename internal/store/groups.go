package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/invoke"
)

func (s *Store) groupPrefix() string { return "{" + s.Name + "}:" }

func (s *Store) group(name string) (*Store, error) {
	if name == "" {
		return nil, errors.New("the group's name is empty")
	}
	return s.Queue(s.groupPrefix() + name)
}

// AddGroup registers a fan-out's group, and returns its queue.
func (s *Store) AddGroup(ctx context.Context, name string) (*Store, error) {
	group, err := s.group(name)
	if err != nil {
		return nil, err
	}
	if _, err := s.write(ctx, controlScript, "add", group.key, group.prefix); err != nil {
		return nil, fmt.Errorf("register group %q: %w", name, err)
	}
	group.groupOf = s
	_, _ = s.Announce(ctx, true), group.Announce(ctx, true)
	return group, nil
}

// ErrUnregistered means that a group gets no more events.
var ErrUnregistered = errors.New("the group is no longer registered, so it gets no events: it was removed, or Redis lost its data; Fanout.Group registers it again")

// CheckGroup returns ErrUnregistered if the queue was a group and no longer is.
func (s *Session) CheckGroup(ctx context.Context) error {
	if s.groupOf == nil {
		return nil
	}
	_, err := invoke.Await(ctx, func() (struct{}, error) {
		return struct{}{}, s.via.Call(ctx, s.key, func(node *redis.Client) error {
			return node.HGet(ctx, s.groupOf.key, s.key).Err()
		})
	})
	if errors.Is(err, redis.Nil) {
		return ErrUnregistered
	}
	return nil // the next exchange reports any other fault
}

// Groups returns the names of a fan-out's groups, sorted.
func (s *Store) Groups(ctx context.Context) ([]string, error) {
	names, err := ask(ctx, s.Topology, s.key, func(node *redis.Client) ([]string, error) {
		return node.HKeys(ctx, s.key).Result()
	})
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, s.groupPrefix())
	}
	slices.Sort(names)
	return names, err
}

// RemoveGroup unregisters a group and deletes its queue. A fan-out goes with
// its last group.
func (s *Store) RemoveGroup(ctx context.Context, name string) error {
	group, err := s.group(name)
	if err != nil {
		return err
	}
	if _, err := s.write(ctx, controlScript, "remove", group.key); err != nil {
		return err
	}
	if err := group.Delete(ctx); err != nil {
		return err
	}
	if left, err := s.Groups(ctx); err != nil || len(left) > 0 {
		return err
	}
	return s.unlist(ctx)
}
