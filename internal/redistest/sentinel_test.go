package redistest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestSentinelPlannedFailover(t *testing.T) {
	t.Parallel()
	ctx := redistest.Context(t)
	s := redistest.StartSentinel(t, 1)
	require.Same(t, s.Nodes[0], s.Master())

	require.Same(t, s.Nodes[1], s.Failover())
	require.NoError(t, s.Client().Set(ctx, "k", "v", 0).Err())
	require.Equal(t, "v", s.Nodes[1].Client().Get(ctx, "k").Val())
}

func TestSentinelFailsOverAgainOnceSettled(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t, 1)
	first, second := s.Nodes[0], s.Nodes[1]

	first.Kill()
	require.Same(t, second, s.AwaitNewMaster(first))
	first.Restart()
	s.AwaitSettled()
	require.Same(t, first, s.Failover())
}
