package lock

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/topology"
)

// free releases a lock, trying for as long as it could still be held. If a
// reply was lost, the repeat finds the lock gone, which counts as freed.
func (l *Locker) free(ctx context.Context, name, holder string, unanswered bool) (freed bool, err error) {
	var unsure bool
	err = l.persist(ctx, time.Now().Add(l.cfg.Lease), func() error {
		cmd, err := l.release(ctx, l.confirmed, name, holder, unanswered)
		reply, answered := cmd.Val().(int64)
		if !answered {
			unsure = unsure || !topology.Unsent(err)
			return err
		}
		if freed = reply == 1 || unsure; err != nil {
			l.background(func() { l.confirmRelease(name, holder) })
		}
		return nil
	})
	return freed, err
}

// confirmRelease repeats a release until the replicas have it too, or else a
// failover could bring the lock back. The tombstone gives them a write to confirm.
func (l *Locker) confirmRelease(name, holder string) {
	ctx := context.Background()
	err := l.persist(ctx, time.Now().Add(acquirePatience), func() error {
		_, err := l.release(ctx, l.confirmed, name, holder, true)
		return err
	})
	if err != nil {
		l.cfg.Logger.Warn("a release was not confirmed: after a failover the lock may be held until it lapses", zap.String("lock", name), zap.Error(err))
	}
}
