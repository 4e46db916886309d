package subscriber

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Kind is the way in which a name is subscribed.
type Kind int

// The kinds of name. Package pubsub numbers its own in the same way.
const (
	Channel Kind = iota
	Pattern
	Shard
)

// kinds has each Kind's words and commands.
var kinds = [...]struct {
	noun, prefix           string
	subscribe, unsubscribe func(*redis.PubSub, context.Context, ...string) error
}{
	Channel: {"channel", "", (*redis.PubSub).Subscribe, (*redis.PubSub).Unsubscribe},
	Pattern: {"pattern", "p", (*redis.PubSub).PSubscribe, (*redis.PubSub).PUnsubscribe},
	Shard:   {"shard channel", "s", (*redis.PubSub).SSubscribe, (*redis.PubSub).SUnsubscribe},
}

// Name is something to subscribe to.
type Name struct {
	Kind Kind
	Text string
}

// Names gives each text the same Kind.
func Names(kind Kind, texts ...string) []Name {
	names := make([]Name, len(texts))
	for i, text := range texts {
		names[i] = Name{kind, text}
	}
	return names
}

// String describes the name for an error or a log.
func (n Name) String() string { return fmt.Sprintf("%s %q", kinds[n.Kind].noun, n.Text) }

func compareNames(a, b Name) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Text, b.Text))
}

// ErrNoShards means that the server has no sharded pub/sub.
var ErrNoShards = errors.New("this server has no shard channels, which need Redis 7.0 or Valkey: use plain channels")

// ExplainShardError returns ErrNoShards if that is what the reply to a shard
// command means, and otherwise err.
func ExplainShardError(err error) error {
	if redis.HasErrorPrefix(err, "unknown command") || redis.HasErrorPrefix(err, "unknown subcommand") || redis.HasErrorPrefix(err, "Unknown subcommand") {
		return ErrNoShards
	}
	return err
}
