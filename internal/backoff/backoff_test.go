package backoff

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDelayDoublesUpToItsLimitAndNeverOverflows(t *testing.T) {
	for failures, most := range map[int]time.Duration{0: time.Second, 1: time.Second, 4: 8 * time.Second, 7: time.Minute, 64: time.Minute, 1 << 30: time.Minute} {
		for range 100 {
			require.InDelta(t, most*3/4, Delay(failures, time.Second, time.Minute), float64(most/4))
		}
	}
}
