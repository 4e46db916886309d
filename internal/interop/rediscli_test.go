package interop

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

const sampleJSON = `{"id":9007199254740993,"note":"Zoë said \"日本\" 🙂\n"}`

func redisCLI(t *testing.T) *peer {
	t.Helper()
	t.Parallel()
	return newPeer(t, exec.Command("redis-cli", "--version"), "redis-cli", "--raw", "-p")
}

func TestRedisCLIPublishesToGo(t *testing.T) {
	cli := redisCLI(t)
	got := cli.listen()
	require.Equal(t, "1", cli.start("PUBLISH", "orders", sampleJSON)())
	require.Equal(t, sample, redistest.Receive(t, got).Payload)
}

func TestRedisCLIHearsGo(t *testing.T) {
	cli := redisCLI(t)
	line := cli.start("SUBSCRIBE", "orders")
	require.Equal(t, []string{"subscribe", "orders", "1"}, []string{line(), line(), line()})
	cli.publish(pubsub.PublisherConfig{})
	require.Equal(t, []string{"message", "orders", sampleJSON}, []string{line(), line(), line()})
}

func TestRedisCLIEnqueuesForGo(t *testing.T) {
	cli := redisCLI(t)
	got := cli.work()
	require.Equal(t, "1", cli.start("LPUSH", "orders", sampleJSON)())
	job := redistest.Receive(t, got)
	require.Equal(t, sample, job.Payload)
	require.NotEmpty(t, job.ID)
}

func TestRedisCLITakesAPlainJob(t *testing.T) {
	cli := redisCLI(t)
	line := cli.start("BRPOP", "orders", "30")
	_, err := cli.queue(queue.Config{Plain: true}).Enqueue(t.Context(), sample)
	require.NoError(t, err)
	require.Equal(t, []string{"orders", sampleJSON}, []string{line(), line()})
}

func TestRedisCLIShowsAJobLegibly(t *testing.T) {
	cli := redisCLI(t)
	id, err := cli.queue(queue.Config{}).Enqueue(t.Context(), sample, queue.Header("tenant", "acme"))
	require.NoError(t, err)
	line := cli.start("LRANGE", "orders", "0", "-1")
	require.Regexp(t, `^\x1erb1 `+id+` \d{13} h\.tenant=acme$`, line())
	require.Equal(t, sampleJSON, line())
}
