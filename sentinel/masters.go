package sentinel

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// settleTime is how long after a switch a sentinel may still name the old master.
const settleTime = 10 * time.Second

// report is one sentinel's word on one master.
type report struct {
	name, addr string
	epoch      uint64 // which every failover raises
	at         time.Time
}

// askMasters returns a sentinel's word on all its masters.
func askMasters(ctx context.Context, rdb *redis.Client) ([]report, error) {
	masters := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "masters")
	if err := rdb.Process(ctx, masters); redis.HasErrorPrefix(err, "unknown command") {
		return nil, fmt.Errorf("this is no sentinel: %w", err)
	} else if err != nil {
		return nil, err
	}
	var reports []report
	for _, fields := range masters.Val() {
		r := report{name: fields["name"], addr: address(fields["ip"], fields["port"]), at: time.Now()}
		r.epoch, _ = strconv.ParseUint(fields["config-epoch"], 10, 64)
		// Once it has promoted a replica, the leader of a failover lists the new
		// epoch beside the old address.
		if state := fields["failover-state"]; strings.HasPrefix(state, "reconf_") || state == "update_config" {
			hostPort, err := rdb.Do(ctx, "sentinel", "get-master-addr-by-name", r.name).StringSlice()
			if err != nil || len(hostPort) != 2 {
				continue // until the next poll
			}
			r.addr = address(hostPort[0], hostPort[1])
		}
		reports = append(reports, r)
	}
	return reports, nil
}

// master is what is believed of one master, from the reports of all sentinels.
type master struct {
	report
	latest map[string]report // by sentinel
}

// learn takes a report from one of a number of sentinels, and says whether the
// master has changed. The higher epoch wins, so repeated and stale reports
// change nothing. An operator who monitors the name afresh resets its epoch;
// then a majority wins, once it cannot be merely behind.
func (m *master) learn(sentinel string, r report, sentinels int) (changed bool) {
	_, heardBefore := m.latest[sentinel]
	m.latest[sentinel] = r
	if r.addr == m.addr {
		// A higher epoch is a failover and a failback that went unseen, unless it
		// only shows that the first sentinel to report was behind.
		if changed = r.epoch > m.epoch && (heardBefore || r.at.Sub(m.at) > settleTime); changed {
			m.at = r.at
		}
		m.epoch = max(m.epoch, r.epoch)
		return changed
	}
	agreeing := 0
	for _, other := range m.latest {
		if other.addr == r.addr && other.at.Sub(m.at) > settleTime {
			agreeing++
		}
	}
	if changed = r.epoch > m.epoch || agreeing > sentinels/2; changed {
		m.report = r
	}
	return changed
}
