package bustest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/envelope"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

// StoredJob is a stored job with its payload decoded.
type StoredJob[T any] struct {
	queue.JobInfo
	Payload T
}

// Enqueued returns the payloads that wait in q: the ready, then the scheduled.
// It takes none of them.
func Enqueued[T any](b *Bus, q *queue.Queue[T]) []T {
	b.t.Helper()
	var payloads []T
	for _, job := range slices.Concat(Jobs(b, q, queue.Ready), Jobs(b, q, queue.Scheduled)) {
		payloads = append(payloads, job.Payload)
	}
	return payloads
}

// Jobs returns q's jobs in a state, oldest or soonest first. Ready jobs that wait
// for an earlier one with their key come last. A payload that q cannot decode
// fails the test, except in a dead letter, where it is left zero.
func Jobs[T any](b *Bus, q *queue.Queue[T], state queue.State) []StoredJob[T] {
	b.t.Helper()
	infos := b.list(q, state)
	if state == queue.Ready {
		infos = append(infos, b.blocked(q)...)
	}
	jobs := make([]StoredJob[T], len(infos))
	for i, info := range infos {
		jobs[i].JobInfo = info
		if payload, err := q.Decode(info); err == nil {
			jobs[i].Payload = payload
		} else if state != queue.Dead {
			b.must(err)
		}
	}
	return jobs
}

func (b *Bus) list(q Queue, state queue.State) (all []queue.JobInfo) {
	b.t.Helper()
	for cursor := ""; ; {
		page, next, err := q.Admin().Jobs(context.Background(), state, cursor, 0)
		b.must(err)
		if all, cursor = append(all, page...), next; cursor == "" {
			return all
		}
	}
}

// blocked reads the lines behind ordering keys, which Admin does not list.
func (b *Bus) blocked(q Queue) (jobs []queue.JobInfo) {
	b.t.Helper()
	lines := fmt.Sprintf("}:%d:%s:key:", len(q.Name()), q.Name())
	for _, key := range b.server.Keys() {
		if !strings.Contains(key, lines) {
			continue
		}
		elements, err := b.Client.LRange(context.Background(), key, 0, -1).Result()
		b.must(err)
		for _, element := range slices.Backward(elements) {
			var h envelope.Header
			payload, err := envelope.Parse(element, &h)
			b.must(err)
			jobs = append(jobs, queue.JobInfo{Queue: q.Name(), ID: h.ID, Key: h.Key, Headers: h.Headers, SentAt: h.SentAt, Payload: []byte(payload)})
		}
	}
	return jobs
}

// Published returns the messages published to a channel so far, in order,
// whether or not anyone listened. opts name a codec, as for [pubsub.Adapt].
// For a fan-out's events, use [Enqueued] on one of its groups.
func Published[T any](b *Bus, channel string, opts ...pubsub.AdaptOption) []redisbus.Message[T] {
	b.t.Helper()
	b.mu.Lock()
	elements := b.published[channel]
	b.mu.Unlock()

	var messages []redisbus.Message[T]
	decoder := pubsub.Adapt(func(_ context.Context, m *redisbus.Message[T]) error {
		messages = append(messages, *m)
		return nil
	}, opts...)
	for _, element := range elements {
		var h envelope.Header
		payload, _ := envelope.Parse(element, &h) // like a listener, take a bad header for payload
		b.must(decoder.OnMessage(context.Background(), pubsub.Message{Meta: h.Meta(channel), Payload: payload}))
	}
	return messages
}
