package topology

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestOnlyTimeSpentTryingCountsTowardsTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s replicaSet
		write := func(confirmed int, reply string) (need int) {
			info := redis.NewCmd(context.Background())
			info.SetVal(reply)
			return s.update(confirmed, info, zap.NewNop())
		}
		const alone = "master_replid:aaa\r\n"
		require.Equal(t, 1, write(1, alone+"slave0:ip=h,port=1,state=online,offset=9,lag=0\r\nslave1:state=wait_bgsave,lag=0\r\n"))
		require.Equal(t, 1, write(0, alone))

		time.Sleep(time.Hour)
		for range 12 {
			require.Equal(t, 1, write(0, alone), "a blip long ago must not use up the grace")
			time.Sleep(time.Second)
		}
		time.Sleep(time.Second)
		require.Zero(t, write(0, alone))
	})
}
