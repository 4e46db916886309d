package redistest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestClusterMovesASlotToANewMaster(t *testing.T) {
	t.Parallel()
	ctx := redistest.Context(t)
	c := redistest.StartCluster(t, 3, 0)
	require.NoError(t, c.Client().MSet(ctx, "{k}a", 1, "{k}b", 2).Err())
	from, to := c.MasterFor("k"), c.AddMaster()
	require.Len(t, c.Masters(), 4)

	finish := c.BeginMove("k", to)
	require.EqualValues(t, 1, from.Client().DBSize(ctx).Val())
	require.EqualValues(t, 1, to.Client().DBSize(ctx).Val())
	finish()
	require.Equal(t, []any{"1", "2"}, to.Client().MGet(ctx, "{k}a", "{k}b").Val())

	c.MoveSlot("k", from)
	require.Equal(t, []any{"1", "2"}, from.Client().MGet(ctx, "{k}a", "{k}b").Val())
}

func TestClusterFailsOverAndBack(t *testing.T) {
	t.Parallel()
	ctx := redistest.Context(t)
	c := redistest.StartCluster(t, 3, 1)
	require.NoError(t, c.Client().Set(ctx, "k", "v", 0).Err())
	first := c.MasterFor("k")

	second := c.Failover(first)
	require.NotSame(t, first, second)
	require.Same(t, second, c.MasterFor("k"))
	c.AwaitSettled()

	second.Kill()
	require.Same(t, first, c.AwaitNewMaster(second))
	require.Equal(t, "v", first.Client().Get(ctx, "k").Val())
	second.Restart()
	c.AwaitSettled()
	require.Equal(t, c.Nodes[:3], c.Masters())
}

func TestClusterOfOneNode(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 1, 0)
	require.NoError(t, c.Client().Set(redistest.Context(t), "k", "v", 0).Err())
	require.Same(t, c.Nodes[0], c.MasterFor("k"))
}
