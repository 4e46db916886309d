package pubsub

import (
	"errors"
	"fmt"
	"slices"

	"github.com/redisbus/redisbus/internal/subscriber"
)

// Kind is the way in which a Topic's names are subscribed.
type Kind int

// The kinds of Topic.
const (
	Channel Kind = iota
	Pattern
	Shard
)

// String returns "channel", "pattern" or "shard".
func (k Kind) String() string {
	if !k.known() {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return [...]string{Channel: "channel", Pattern: "pattern", Shard: "shard"}[k]
}

func (k Kind) known() bool { return k >= Channel && k <= Shard }

// Topic is names of one kind.
type Topic struct {
	Kind  Kind
	Names []string
}

// Channels is the channels with exactly these names.
func Channels(names ...string) Topic { return Topic{Channel, names} }

// Patterns is the channels that match these Redis globs. A message that
// matches several of a subscription's names arrives once for each.
func Patterns(globs ...string) Topic { return Topic{Pattern, globs} }

// Shards is shard channels, which a Cluster keeps to one master and its
// replicas. They hear only a Publisher with Sharded set, and need Redis 7.0.
func Shards(names ...string) Topic { return Topic{Shard, names} }

func (t Topic) resolve() ([]subscriber.Name, error) {
	switch {
	case !t.Kind.known():
		return nil, errors.New("unknown kind of topic: make one with Channels, Patterns or Shards")
	case len(t.Names) == 0:
		return nil, errors.New("the topic has no names")
	case slices.Contains(t.Names, ""):
		return nil, errEmptyName
	}
	return subscriber.Names(subscriber.Kind(t.Kind), t.Names...), nil
}
