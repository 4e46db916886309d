package keyspace

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
)

// probePrefix starts every probe key. Watchers skip their events.
const probePrefix = "redisbus:probe:"

// step is a command and the arguments that follow its key.
type step []string

var setBriefly = step{"set", "1", "px", "10000"}

// triggers has, for each class that can be provoked, steps that cause its event.
var triggers = map[flags]struct {
	event EventType
	steps []step
}{
	"g": {Del, []step{setBriefly}},
	"$": {Set, []step{setBriefly}},
	"n": {NewKey, []step{setBriefly}},
	"o": {Overwritten, []step{setBriefly, setBriefly}},
	"c": {TypeChanged, []step{{"rpush", "1"}, setBriefly}},
	"l": {RPush, []step{{"rpush", "1"}}},
	"s": {SAdd, []step{{"sadd", "1"}}},
	"h": {HSet, []step{{"hset", "f", "1"}}},
	"z": {ZAdd, []step{{"zadd", "1", "m"}}},
	"t": {XAdd, []step{{"xadd", "*", "f", "1"}}},
	"m": {KeyMiss, []step{{"get"}}},
	"x": {Expired, []step{{"set", "1", "px", "1"}}},
}

// probe provokes events on a key of its own. It returns the classes that it was
// allowed to try, and those among them whose event came.
func (a *auditor) probe(ctx context.Context, server subscriber.Server, via selector, wanted flags) (tried, seen flags, err error) {
	key := probePrefix + "{" + server.Topology.TagOn(ctx, server.Node) + "}" + envelope.NewID()
	var channels []string
	for _, class := range wanted {
		if trigger, ok := triggers[flags(class)]; ok {
			subject := map[selector]string{byKey: key, byType: string(trigger.event)}[via]
			channels = append(channels, via.channel(strconv.Itoa(a.db), subject))
		}
	}

	t, _ := topology.Of(server.Client) // which takes any *redis.Client
	hub := subscriber.New(t, subscriber.Config{Log: zap.NewNop()})
	var (
		heard flags
		lost  error
	)
	_, err = hub.Subscribe(ctx, subscriber.Names(subscriber.Channel, channels...), subscriber.Options{
		OnMessage: func(_ context.Context, m subscriber.Message) {
			if e, _ := parseEvent(m.Channel, m.Payload); e.Key == key && classOf(e.Type) != allClasses {
				heard = heard.plus(classOf(e.Type))
			}
		},
		OnGap: func(_ context.Context, gap redisbus.Gap) { lost = gap.Cause },
	})
	if err == nil {
		tried, err = provoke(ctx, server.Client, key, wanted)
	}
	// Close returns once the events on their way have been heard.
	if closeErr := errors.Join(hub.Close(ctx), ctx.Err()); closeErr != nil {
		return "", "", closeErr
	}
	if refused(err) {
		return "", "", nil
	}
	return tried, heard.shared(tried), errors.Join(err, lost)
}

// provoke runs the triggers that the server allows, and leaves no key behind.
func provoke(ctx context.Context, rdb *redis.Client, key string, wanted flags) (tried flags, err error) {
	remove := step{"del"}
	if err := run(ctx, rdb, key, remove); err != nil {
		return "", err
	}
	for _, class := range wanted {
		trigger, ok := triggers[flags(class)]
		if !ok {
			continue
		}
		if trigger.event == Expired { // touching the key spares the wait for Redis to find it
			if err = run(ctx, rdb, key, trigger.steps...); err == nil {
				backoff.Sleep(ctx, 5*time.Millisecond)
				err = run(ctx, rdb, key, remove)
			}
		} else {
			err = run(ctx, rdb, key, append(trigger.steps, remove)...)
		}
		if err == nil {
			tried += flags(class)
		} else if !refused(err) {
			return "", err
		}
	}
	return tried, nil
}

func run(ctx context.Context, rdb *redis.Client, key string, steps ...step) error {
	pipe := rdb.Pipeline()
	for _, s := range steps {
		args := []any{s[0], key}
		for _, arg := range s[1:] {
			args = append(args, arg)
		}
		pipe.Do(ctx, args...)
	}
	if _, err := pipe.Exec(ctx); !errors.Is(err, redis.Nil) {
		return err
	}
	return nil
}
