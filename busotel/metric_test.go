package busotel_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/busotel"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

const (
	sent     = "messaging.client.sent.messages"
	consumed = "messaging.client.consumed.messages"

	name      = "messaging.destination.name"
	template  = "messaging.destination.template"
	errorType = "error.type"
)

func TestSendsResultsAndDeadLettersAreCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	q := r.queue("mail")
	_, err := q.EnqueueBatch(t.Context(), []int{1, -1})
	require.NoError(t, err)
	_, err = q.Enqueue(t.Context(), 2, queue.ID("once"))
	require.NoError(t, err)
	_, err = q.Enqueue(t.Context(), 2, queue.ID("once"))
	require.ErrorIs(t, err, queue.ErrDuplicate)
	require.NoError(t, r.rdb.LPush(t.Context(), "mail", "not a number").Err())

	dead := make(chan string, 2)
	cfg := queue.WorkerConfig{OnDead: func(_ context.Context, job queue.JobInfo) { dead <- string(job.Payload) }}
	r.work(t.Context(), q, cfg, func(_ context.Context, m *redisbus.Message[int]) error {
		if m.Payload < 0 {
			return context.DeadlineExceeded
		}
		return nil
	})
	require.ElementsMatch(t, []string{"-1", "not a number"}, []string{redistest.Receive(t, dead), redistest.Receive(t, dead)})
	r.awaitSpans("process mail", 12)

	for _, metric := range []string{sent, "messaging.client.operation.duration"} {
		require.Equal(t, map[string]int{"mail": 3, "mail duplicate": 1}, r.totals(metric, name, errorType), metric)
	}
	for _, metric := range []string{consumed, "messaging.process.duration"} {
		require.Equal(t, map[string]int{"mail": 2, "mail timeout": 10}, r.totals(metric, name, errorType), metric)
	}
	require.Equal(t, map[string]int{"mail": 2}, r.totals("redisbus.dead.messages", name))
	require.Equal(t, map[string]int{"mail": 3}, r.totals("redisbus.wait.duration", name), "first attempts only")
}

func TestTimeInQueueIsInSecondsFromTheSend(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	job := fmt.Sprintf("\x1erb1 old %d\n1", time.Now().Add(-time.Hour).UnixMilli())
	require.NoError(t, r.rdb.LPush(t.Context(), "mail", job).Err())
	r.work(t.Context(), r.queue("mail"), queue.WorkerConfig{}, succeed)
	r.awaitSpans("process mail", 1)
	require.InDelta(t, 3600, r.points("redisbus.wait.duration")[0].sum, 60)
}

func TestAShutdownIsToldFromAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	q, started := r.queue("mail"), make(chan struct{})
	stop := r.work(t.Context(), q, queue.WorkerConfig{Grace: time.Millisecond}, func(ctx context.Context, _ *redisbus.Message[int]) error {
		close(started)
		<-ctx.Done()
		return errors.New("the query was interrupted")
	})
	_, err := q.Enqueue(t.Context(), 1)
	require.NoError(t, err)
	redistest.Receive(t, started)
	stop()
	r.awaitSpans("process mail", 1)
	require.Equal(t, map[string]int{"shutdown": 1}, r.totals(consumed, errorType))
}

func TestDynamicChannelsMakeABoundedNumberOfSeries(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	r.listen(pubsub.Patterns("user:*"), succeed)
	publisher := r.publisher(pubsub.PublisherConfig{})
	for i := range 300 {
		_, err := publisher.Publish(t.Context(), fmt.Sprint("user:", i), i)
		require.NoError(t, err)
		if i == 0 {
			r.awaitSpans("process user:*", 1)
		}
	}
	last := r.awaitSpans("process user:*", 300)[299]
	require.Equal(t, "user:299", asMap(last.Attributes)[name], "a span keeps the real name")
	require.Equal(t, map[string]int{"user:*": 300}, r.totals(consumed, name, template))
	require.Len(t, r.points(sent), 99+1, "the pattern is one of the 100 names, and _OTHER is not")
	require.Equal(t, 201, r.totals(sent, template)["_OTHER"])

	_, err := r.queue("mail").Enqueue(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, 1, r.totals(sent, name)["mail"], "channels do not crowd out queues")
}

func TestATemplateStandsForItsNames(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{MaxNames: 2, Template: func(name string) string {
		if strings.HasPrefix(name, "user:") {
			return "user:{id}"
		}
		return ""
	}})
	publisher := r.publisher(pubsub.PublisherConfig{})
	for _, channel := range []string{"user:1", "user:2", "news", "late", "user:3"} {
		_, err := publisher.Publish(t.Context(), channel, 1)
		require.NoError(t, err)
	}
	require.Equal(t, map[string]int{"user:{id}": 3, "news": 1, "_OTHER": 1}, r.totals(sent, name, template))
	r.awaitSpans("send user:{id}", 3)
}

func TestQueueDepthAndAgeAreObservedUntilStopped(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	q := r.queue("{paid}:stock")
	old := fmt.Sprintf("\x1erb1 old %d\n1", time.Now().Add(-time.Hour).UnixMilli())
	require.NoError(t, r.rdb.LPush(t.Context(), q.Name(), 0, old, 2, 3).Err())
	_, err := q.EnqueueBatch(t.Context(), []int{4, 5}, queue.Delay(time.Hour))
	require.NoError(t, err)
	held, err := q.Fetch(t.Context())
	require.NoError(t, err)
	stop := r.ObserveQueues(q)

	require.Equal(t, map[string]int{"ready": 3, "active": 1, "scheduled": 2, "dead": 0}, r.totals("redisbus.queue.jobs", "redisbus.job.state"))
	require.Equal(t, map[string]int{"paid stock": 1}, r.totals("redisbus.queue.workers", name, "messaging.consumer.group.name"))
	require.InDelta(t, 3600, r.points("redisbus.queue.oldest.age")[0].value, 60)
	stop()
	require.Empty(t, r.points("redisbus.queue.jobs"))
	require.NoError(t, held.Done(t.Context(), nil))
}

func TestAQueueThatCannotBeReadSpoilsNoOtherMetric(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	healthy := r.queue("mail")
	proxy := redistest.NewProxy(t, r.rdb.Options().Addr)
	r.rdb = proxy.Client()
	proxy.Partition()
	r.ObserveQueues(r.queue("cut off"), healthy)
	require.Equal(t, map[string]int{"mail": 0}, r.totals("redisbus.queue.jobs", name))
}

func TestReconnectsAndDropsAreObserved(t *testing.T) {
	t.Parallel()
	r := newRig(t, busotel.Config{})
	publisher := r.publisher(pubsub.PublisherConfig{})
	proxy := redistest.NewProxy(t, r.rdb.Options().Addr)
	r.rdb = proxy.Client()
	release := make(chan struct{})
	c := r.listen(pubsub.Channels("news"), func(context.Context, *redisbus.Message[int]) error {
		<-release
		return nil
	}, pubsub.Buffer(1024))
	r.ObserveContainer("main", c)
	observed := func(metric string) int { return r.totals("redisbus.pubsub."+metric, "messaging.client.id")["main"] }

	require.NoError(t, publisher.PublishBatch(t.Context(), "news", make([]int, 200)))
	redistest.Eventually(t, "drops", func() bool { return observed("dropped.messages") > 0 && observed("buffered.messages") > 0 })
	close(release)
	redistest.Eventually(t, "the gap", func() bool { return observed("gaps") > 0 })
	proxy.Cut()
	redistest.Eventually(t, "the reconnect", func() bool { return observed("reconnects") > 0 })
}
