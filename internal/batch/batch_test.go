package batch

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
)

// wire is a Send that takes a second, records what it is given, and fails as told.
type wire struct {
	sent   [][]int
	faults []error
}

func (w *wire) batcher() *Batcher[int] {
	return &Batcher[int]{Patience: time.Minute, Send: func(b *Batch[int]) (err error) {
		var items []int
		for _, call := range b.Pending {
			items = append(items, call.Item)
		}
		w.sent = append(w.sent, items)
		time.Sleep(time.Second)
		if len(w.faults) > 0 {
			err, w.faults = w.faults[0], w.faults[1:]
		}
		return err
	}}
}

func send(ctx context.Context, b *Batcher[int], item int) error {
	calls := []Call[int]{{Item: item}}
	_ = b.Do(ctx, calls)
	return calls[0].Err
}

func TestCallersShareTheNextRoundTripAndLeaveAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			w       wire
			unknown []int
			callers sync.WaitGroup
		)
		b := w.batcher()
		b.OnUnknown = func(_ uint64, _, item int) { unknown = append(unknown, item) }
		for item, patience := range []time.Duration{time.Hour, time.Hour, time.Second / 2, 3 * time.Second / 2, time.Hour} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if err := send(ctx, b, item); patience == time.Hour {
					assert.NoError(t, err)
				} else {
					assert.ErrorIs(t, err, redisbus.ErrOutcomeUnknown)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		require.Equal(t, [][]int{{0}, {1, 3, 4}}, w.sent)
		require.Equal(t, []int{3}, unknown)
	})
}

func TestCallersWhoLeaveLeaveNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := (&wire{}).batcher()
		go send(t.Context(), b, 0) //nolint:errcheck // it only keeps the batcher busy
		synctest.Wait()
		for range 5000 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond)
			require.ErrorIs(t, send(ctx, b, 1), context.DeadlineExceeded)
			cancel()
		}
		require.Empty(t, b.queue)
		time.Sleep(time.Second)
	})
}

func TestBatchesAreBoundedAndStopAtAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := wire{faults: []error{nil, redis.ErrClosed}}
		calls := []Call[int]{{Item: 0, Size: MaxBytes}, {Item: 1, Size: MaxBytes}, {Item: 2}}
		require.ErrorContains(t, w.batcher().Do(context.Background(), calls), "not sent")
		require.Equal(t, [][]int{{0}, {1}}, w.sent)
		require.NoError(t, calls[0].Err)
		require.ErrorIs(t, calls[2].Err, redis.ErrClosed)
	})
}

func TestOutcomeIsUnknownOnlyIfAnAttemptMayHaveArrived(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: errors.New("refused")}
	for name, c := range map[string]struct {
		faults  []error
		unknown bool
	}{
		"never connected":    {[]error{refused, refused, refused}, false},
		"one reply was lost": {[]error{io.EOF, refused, refused}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := (&wire{faults: c.faults}).batcher()
			b.Patience = 2500 * time.Millisecond
			err := send(context.Background(), b, 0)
			require.ErrorIs(t, err, refused, name)
			require.Equal(t, c.unknown, errors.Is(err, redisbus.ErrOutcomeUnknown), name)
		})
	}
}

func TestCallerWhoCannotLeaveSendsOnlyItsOwnBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			w       wire
			callers sync.WaitGroup
		)
		b, start := w.batcher(), time.Now()
		for item, want := range []time.Duration{time.Second, 2 * time.Second, 2 * time.Second} {
			callers.Go(func() {
				err := send(context.Background(), b, item)
				assert.Equal(t, want, time.Since(start))
				assert.NoError(t, err)
			})
			synctest.Wait()
		}
		callers.Wait()
		require.Equal(t, [][]int{{0}, {1, 2}}, w.sent)
	})
}
