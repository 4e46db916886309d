package lock

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/topology"
)

// free is giveBack for a lock that its holder believes to have.
func (h *hold) free(ctx context.Context) error {
	freed, err := h.giveBack(ctx)
	switch {
	case err == nil && !freed:
		return errTakenAway
	case err != nil && !cutShort(ctx, err):
		h.locker.cfg.Logger.Warn("a lock could not be released, and will lapse", zap.String("lock", h.name), zap.Error(err))
	}
	return err
}

// giveBack releases the lock, trying for as long as it could still be held. If a
// reply was lost, the repeat finds the lock gone, which counts as freed.
func (h *hold) giveBack(ctx context.Context) (freed bool, err error) {
	l, via, unsure := h.locker, h.locker.confirmed, false
	via.Hasty = true // or, with a replica missing, releases would queue for connections
	err = l.persist(ctx, time.Now().Add(l.cfg.Lease), func() error {
		release := h.releasing
		if h.unanswered || unsure {
			release = l.burialCall(h.name, h.holder)
		}
		cmd, err := l.eval(ctx, via, release)
		reply, answered := cmd.Val().(int64)
		if !answered {
			unsure = unsure || !topology.Unsent(err)
			return err
		}
		if freed = reply == 1 || unsure; err != nil {
			l.confirmLater(doubt{l.burialCall(h.name, h.holder), time.Now().Add(acquirePatience)})
		}
		return nil
	})
	return freed, err
}

// doubt is a release that the master has and its replicas may lack, so that a
// failover could bring the lock back.
type doubt struct {
	release  call
	deadline time.Time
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
			_, err := l.eval(ctx, l.confirmed, d.release)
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
