package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
)

const stream = "jobs"

var (
	asynqQueue     = library{name: "asynq", open: openAsynq}
	watermillQueue = library{name: "watermill-redisstream", open: openWatermill}
	goRedisList    = library{name: "go-redis LPUSH, BRPOP (no acks)", open: openGoRedisList}
	rueidisList    = library{name: "rueidis LPUSH", open: openRueidisList}
	rueidisStream  = library{name: "rueidis Streams, hand-batched", open: openRueidisStream}
)

func openAsynq(e *env, l load) system {
	rdb := e.client()
	client := asynq.NewClientFromRedisClient(rdb)
	weights := map[string]int{}
	for i := range l.queues {
		weights[queueName(i)] = 1
	}
	var turn rotation
	return system{
		send: func(ctx context.Context) error {
			_, err := client.EnqueueContext(ctx, asynq.NewTask("job", l.encode()), asynq.Queue(queueName(turn.next(l.queues))))
			return err
		},
		consume: func(handled func()) func() {
			server := asynq.NewServerFromRedisClient(rdb, asynq.Config{Concurrency: l.handlers, Queues: weights, LogLevel: asynq.FatalLevel})
			check(server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
				l.decode(task.Payload())
				handled()
				return nil
			})))
			return server.Shutdown
		},
		stored: func() (n int64) {
			for name := range weights {
				n += rdb.LLen(ctx, "asynq:{"+name+"}:pending").Val() + rdb.LLen(ctx, "asynq:{"+name+"}:active").Val()
			}
			return n
		},
	}
}

func groupName(i int) string { return fmt.Sprint("group", i) }

// streamBacklog makes the stream's groups, and returns a count of what they
// have yet to acknowledge. It needs Redis 7.
func streamBacklog(rdb redis.UniversalClient, groups int) func() int64 {
	for i := range groups {
		check(rdb.XGroupCreateMkStream(ctx, stream, groupName(i), "0").Err())
	}
	return func() (n int64) {
		for _, group := range must(rdb.XInfoGroups(ctx, stream).Result()) {
			n += group.Lag + group.Pending
		}
		return n
	}
}

// A watermill subscription handles one message at a time, so each handler has its own.
func openWatermill(e *env, l load) system {
	rdb := e.client()
	publisher := must(redisstream.NewPublisher(redisstream.PublisherConfig{Client: rdb}, watermill.NopLogger{}))
	return system{
		send: func(ctx context.Context) error {
			return publisher.Publish(stream, message.NewMessageWithContext(ctx, watermill.NewUUID(), l.encode()))
		},
		consume: func(handled func()) func() {
			rdb := e.client()
			stop := background(l.handlers*l.copies, func(ctx context.Context, i int) {
				config := redisstream.SubscriberConfig{Client: rdb, ConsumerGroup: groupName(i % l.copies), DisableIndefiniteInitialBlock: true}
				messages, err := must(redisstream.NewSubscriber(config, watermill.NopLogger{})).Subscribe(ctx, stream)
				if ctx.Err() != nil {
					return
				}
				for m := range must(messages, err) {
					l.decode(m.Payload)
					handled()
					m.Ack()
				}
			})
			return stop
		},
		stored: streamBacklog(rdb, l.copies),
	}
}

func openGoRedisList(e *env, l load) system {
	rdb := e.client()
	return system{
		send: func(ctx context.Context) error { return rdb.LPush(ctx, stream, l.encode()).Err() },
		sendBatch: func(n int) {
			values := make([]any, n)
			for i := range values {
				values[i] = l.encode()
			}
			check(rdb.LPush(ctx, stream, values...).Err())
		},
		consume: func(handled func()) func() {
			consumer := e.client()
			stop := background(l.handlers, func(ctx context.Context, _ int) {
				for {
					popped, err := consumer.BRPop(ctx, 30*time.Second, stream).Result()
					if err != nil { // the client was closed; any other cause shows as missing messages
						return
					}
					l.decode([]byte(popped[1]))
					handled()
				}
			})
			return func() { _ = consumer.Close(); stop() }
		},
		stored: func() int64 { return rdb.LLen(ctx, stream).Val() },
	}
}

func openRueidisList(e *env, l load) system {
	client := e.rueidis()
	return system{
		send: func(ctx context.Context) error {
			return client.Do(ctx, client.B().Lpush().Key(stream).Element(rueidis.BinaryString(l.encode())).Build()).Error()
		},
		stored: func() int64 { return must(client.Do(ctx, client.B().Llen().Key(stream).Build()).AsInt64()) },
	}
}

// Each handler reads 100 entries and acknowledges them together. Nothing trims
// the stream or recovers a dead consumer's entries.
func openRueidisStream(e *env, l load) system {
	client := e.rueidis()
	add := func() rueidis.Completed {
		return client.B().Xadd().Key(stream).Id("*").FieldValue().FieldValue("p", rueidis.BinaryString(l.encode())).Build()
	}
	consume := func(ctx context.Context, consumer string, handled func()) error {
		read := client.B().Xreadgroup().Group(groupName(0), consumer).Count(100).Block(100).Streams().Key(stream).Id(">").Build()
		entries, err := client.Do(ctx, read).AsXReadSlices()
		if err != nil {
			return err
		}
		ids := make([]string, len(entries[stream]))
		for i, entry := range entries[stream] {
			l.decode([]byte(entry.FieldValues[0].Value))
			handled()
			ids[i] = entry.ID
		}
		return client.Do(ctx, client.B().Xack().Key(stream).Group(groupName(0)).Id(ids...).Build()).Error()
	}
	return system{
		sendBatch: func(n int) { doAll(client, n, add) },
		consume: func(handled func()) func() {
			return background(l.handlers, func(ctx context.Context, i int) {
				for ctx.Err() == nil {
					if err := consume(ctx, fmt.Sprint(i), handled); !errors.Is(err, rueidis.Nil) && ctx.Err() == nil {
						check(err)
					}
				}
			})
		},
		stored: streamBacklog(e.client(), 1),
	}
}

func doAll(client rueidis.Client, n int, command func() rueidis.Completed) {
	commands := make([]rueidis.Completed, n)
	for i := range commands {
		commands[i] = command()
	}
	for _, reply := range client.DoMulti(ctx, commands...) {
		check(reply.Error())
	}
}
