package queue_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestDecodeReadsAStoredPayload(t *testing.T) {
	t.Parallel()
	_, rdb := redistest.Mini(t)
	q, err := queue.New[[]int](rdb, "q", queue.Config{})
	require.NoError(t, err)

	payload, err := q.Decode(queue.JobInfo{Payload: []byte("[1,2]")})
	require.NoError(t, err)
	require.Equal(t, []int{1, 2}, payload)
	_, err = q.Decode(queue.JobInfo{Payload: []byte("junk")})
	require.ErrorContains(t, err, `queue "q": decode []int`)
}
