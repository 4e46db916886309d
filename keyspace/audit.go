package keyspace

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
)

const setting = "notify-keyspace-events"

// ErrDisabled means that a server would not send the events asked for. The
// error that wraps it says what to set.
var ErrDisabled = errors.New("keyspace events are off")

// auditor makes sure that a server will send the events that a Watcher wants.
type auditor struct {
	log      *zap.Logger
	enable   bool
	classes  flags
	selector selector
	db       int
}

// finding is what is known of one server's flags.
type finding struct {
	readable bool // CONFIG GET works
	current  flags
	missing  flags
	unproven bool // neither CONFIG nor a probe could tell
}

var dbField = regexp.MustCompile(`\bdb=(\d+)`)

// prepare learns the client's database, and picks the first of the selectors
// that a server has on, or else the very first.
func (a *auditor) prepare(ctx context.Context, t topology.Topology, selectors ...selector) error {
	node, err := t.NodeFor(ctx, "")
	if err != nil {
		return err
	}
	server := subscriber.Server{Topology: t, Node: node, Client: topology.Bounded(node), Fresh: true}
	// Some clients select their database in OnConnect, so ask the server.
	a.db = node.Options().DB
	if info, _ := server.Client.Do(ctx, "client", "info").Text(); dbField.MatchString(info) {
		a.db, _ = strconv.Atoi(dbField.FindStringSubmatch(info)[1])
	}
	for _, a.selector = range selectors {
		if found, err := a.inspect(ctx, server); err != nil || !found.missing.has(flags(a.selector)) {
			return err
		}
	}
	a.selector = selectors[0]
	return nil
}

// check vets a server, and turns on what is missing if it may. On a connection
// that is in use it only looks, so that the events missed end in a gap.
func (a *auditor) check(ctx context.Context, server subscriber.Server) error {
	found, err := a.inspect(ctx, server)
	switch {
	case err != nil && !server.Fresh:
		return nil // the connection itself has its pings
	case err != nil:
		return err
	case found.unproven && server.Fresh:
		a.log.Warn("cannot tell whether keyspace events are on, as both CONFIG and a probe key are refused",
			zap.String("addr", server.Node.Options().Addr), zap.String("needed", string(a.needed().short())))
	case found.missing != "" && found.readable && a.enable && server.Fresh:
		return a.turnOn(ctx, server, found)
	case found.missing != "":
		return a.diagnose(ctx, server, found, nil)
	}
	return nil
}

func (a *auditor) needed() flags { return flags(a.selector) + a.classes }

// inspect reads the flags, and on a fresh connection probes for those that it
// cannot read.
func (a *auditor) inspect(ctx context.Context, server subscriber.Server) (finding, error) {
	values, err := server.Client.ConfigGet(ctx, setting).Result()
	if err != nil && !refused(err) {
		return finding{}, err
	}
	text, readable := values[setting]
	found := finding{readable: readable, current: flags(text)}
	found.missing = a.needed().minus(found.current)

	doubtful := a.classes
	if readable {
		if doubtful = found.missing.shared(hiddenByA); doubtful == "" || !found.current.has("A") || !found.current.has(flags(a.selector)) {
			return found, nil
		}
	}
	var tried, seen flags
	if server.Fresh {
		if tried, seen, err = a.probe(ctx, server, a.selector, doubtful); err != nil {
			return finding{}, err
		}
	}
	found.missing, found.unproven = tried.minus(seen), tried == ""
	if !readable && tried != "" && seen == "" {
		found.missing = a.needed()
	}
	return found, nil
}

// turnOn adds the missing flags. Another watcher may be writing its own at the
// same moment, so it looks again after a pause.
func (a *auditor) turnOn(ctx context.Context, server subscriber.Server, found finding) error {
	const attempts, pause = 5, 100 * time.Millisecond
	for range attempts {
		wanted, err := a.merged(ctx, server, found)
		if err == nil {
			err = server.Client.ConfigSet(ctx, setting, string(wanted)).Err()
		}
		if refused(err) {
			return a.diagnose(ctx, server, found, err)
		} else if err != nil {
			return err
		}
		a.log.Info("turned on keyspace events", zap.String("addr", server.Node.Options().Addr), zap.String(setting, string(wanted)))
		backoff.Sleep(ctx, backoff.Delay(1, pause, pause))
		if found, err = a.inspect(ctx, server); err != nil || found.missing == "" {
			return err
		}
	}
	return a.diagnose(ctx, server, found, errors.New("something keeps changing the setting back"))
}

// merged returns the value that adds the missing flags and loses none, not
// even those that CONFIG GET hides.
func (a *auditor) merged(ctx context.Context, server subscriber.Server, found finding) (flags, error) {
	wanted := found.current.plus(found.missing)
	if on := flags(byKey + byType).shared(found.current); on != "" && found.current.has("A") {
		_, hidden, err := a.probe(ctx, server, selector(on[:1]), hiddenByA)
		return wanted.plus(hidden).short(), err
	}
	return wanted.short(), nil
}

// diagnose says what to do about missing flags. cause is why Enable failed.
func (a *auditor) diagnose(ctx context.Context, server subscriber.Server, found finding, cause error) error {
	wanted, _ := a.merged(ctx, server, found) // a failed probe leaves out only hidden flags
	advice := fmt.Sprintf("run CONFIG SET %s %s", setting, wanted)
	switch {
	case cause != nil:
		advice += fmt.Sprintf(", which Enable could not: %v", cause)
	case !found.readable && isMiniredis(ctx, server.Client):
		advice = "miniredis has no keyspace events, so use a real server"
	case !found.readable:
		advice = fmt.Sprintf("a probe key gave no event and CONFIG is refused, so add %s to %s in the server's or the provider's settings", wanted, setting)
	case !a.enable:
		advice += ", or set Config.Enable"
	}
	return subscriber.Unfit(fmt.Errorf("%w on %s: %s", ErrDisabled, server.Node.Options().Addr, advice))
}

func isMiniredis(ctx context.Context, rdb *redis.Client) bool {
	return strings.Contains(fmt.Sprint(rdb.Do(ctx, "hello", rdb.Options().Protocol).Val()), "miniredis")
}

// refused reports whether err is a server's lasting refusal of one command.
func refused(err error) bool {
	_, replied := errors.AsType[redis.Error](err)
	return replied && !topology.Transient(err) && !redis.IsAuthError(err)
}
