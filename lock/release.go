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
	via := l.confirmed
	via.Hasty = true // or, with a replica missing, releases would queue for connections
	err = l.persist(ctx, time.Now().Add(l.cfg.Lease), func() error {
		cmd, err := l.release(ctx, via, name, holder, unanswered || unsure)
		reply, answered := cmd.Val().(int64)
		if !answered {
			unsure = unsure || !topology.Unsent(err)
			return err
		}
		if freed = reply == 1 || unsure; err != nil {
			l.confirmLater(doubt{name, holder, time.Now().Add(acquirePatience)})
		}
		return nil
	})
	return freed, err
}

// doubt is a release that the master has and its replicas may lack, so that a
// failover could bring the lock back.
type doubt struct {
	name, holder string
	deadline     time.Time
}

func (l *Locker) confirmLater(d doubt) {
	l.mu.Lock()
	l.doubts = append(l.doubts, d)
	first := len(l.doubts) == 1
	l.mu.Unlock()
	if first {
		l.background(func() { l.confirmFrom(d) })
	}
}

// confirmFrom repeats each doubtful release until the replicas have it. It takes
// one at a time, so as to occupy one connection, and gives up on all at once.
func (l *Locker) confirmFrom(d doubt) {
	ctx := context.Background()
	for more := true; more; {
		err := l.persist(ctx, d.deadline, func() error {
			_, err := l.release(ctx, l.confirmed, d.name, d.holder, true) // the tombstone is a write to confirm
			return err
		})
		l.mu.Lock()
		settled := 1
		if err != nil {
			settled = len(l.doubts)
		}
		l.doubts = l.doubts[settled:]
		if more = len(l.doubts) > 0; more {
			d = l.doubts[0]
		}
		l.mu.Unlock()
		if err != nil {
			l.cfg.Logger.Warn("releases were not confirmed: after a failover their locks may be held until they lapse", zap.Int("locks", settled), zap.Error(err))
		}
	}
}
