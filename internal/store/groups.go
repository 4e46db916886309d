package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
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
		return nil, err
	}
	_, _ = s.Announce(ctx, true), group.Announce(ctx, true)
	return group, nil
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
