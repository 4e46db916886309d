package worker

import (
	"context"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/topology"
)

// doorbell blocks on Redis for an idle lane, and wakes it. It never takes a
// job, so a wait that is cut short loses nothing; at worst the next heartbeat
// finds the work.
type doorbell struct {
	lane  *lane
	links *topology.Links
	await func(context.Context, *topology.Links) (bool, error)

	armed   bool // guarded by the Pool's mutex
	changed chan struct{}
}

func newDoorbell(l *lane, links *topology.Links, await func(context.Context, *topology.Links) (bool, error)) doorbell {
	return doorbell{lane: l, links: links, await: await, changed: make(chan struct{}, 1)}
}

// arm says whether to block. It does not end a wait that is under way.
func (d *doorbell) arm(on bool) {
	if on && !d.armed {
		select {
		case d.changed <- struct{}{}:
		default:
		}
	}
	d.armed = on
}

func (d *doorbell) listen(ctx context.Context) {
	l := d.lane
	for failures := 0; ctx.Err() == nil; {
		var armed bool
		l.pool.locked(func() { armed = d.armed })
		if !armed {
			select {
			case <-d.changed:
			case <-ctx.Done():
			}
			continue
		}

		rang, err := d.await(ctx, d.links)
		if err == nil {
			failures = 0
		} else if failures++; ctx.Err() != nil || !l.endure(err) || !backoff.Sleep(ctx, backoff.Reconnect(failures)) {
			return
		}
		if rang || err != nil {
			l.pool.locked(func() {
				d.armed = false
				l.rung = l.rung || d == &l.bell
				l.wake(grantWait)
			})
		}
	}
}
