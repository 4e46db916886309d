package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/keyspace"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/sentinel"
)

// feed prints live events until it is interrupted or has had enough.
type feed struct {
	*output
	limit uint
	live  context.Context
	end   context.CancelFunc

	mu      sync.Mutex
	printed uint
}

func (a *app) newFeed(cmd *cobra.Command) *feed {
	f := &feed{output: &a.output}
	f.live, f.end = context.WithCancel(context.Background())
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().UintVarP(&f.limit, "count", "n", 0, "end after this many events (default at Ctrl-C)")
	return f
}

// event prints one event at once: its record, or its time and words.
func (f *feed) event(at time.Time, record any, words ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.live.Err() != nil {
		return
	}
	f.report(record, "%s  %s", at.Format("15:04:05.000"), strings.Join(words, "  "))
	if f.printed++; f.stdout.Flush() != nil || f.printed == f.limit {
		f.end()
	}
}

// gap goes to standard error, which keeps standard output to one kind of record.
func (*feed) gap(gap redisbus.Gap) {
	missed := "events may have been missed"
	if gap.Dropped > 0 {
		missed = counted(gap.Dropped, "event") + " dropped"
	}
	complain(fmt.Errorf("%s between %s and %s: %w", missed, gap.From.Format(time.TimeOnly), gap.To.Format(time.TimeOnly), gap.Cause))
}

// source is what listens on a feed's behalf.
type source interface {
	Health() error
	Close(context.Context) error
}

// follow says that the source is listening, and when it is not, until the feed
// ends. Ctrl-C is its normal end.
func (f *feed) follow(ctx context.Context, what string, s source) error {
	note("Listening to %s.", what)
	defer context.AfterFunc(ctx, f.end)()
	var trouble error
	for tick := time.Tick(time.Second); next(f.live, tick); {
		was := trouble
		if trouble = s.Health(); trouble != nil && was == nil {
			complain(fmt.Errorf("not listening, and trying again: %w", trouble))
		}
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.Close(ctx) // what it drops came after the operator had seen enough
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stdout.Flush()
}

// messageRecord is a message's line under --json.
type messageRecord struct {
	Time    time.Time         `json:"time"`
	Channel string            `json:"channel"`
	Pattern string            `json:"pattern,omitempty"`
	ID      string            `json:"id,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	payload
}

// printer is a Listener. An Adapter would refuse a payload over its limit.
type printer struct {
	pubsub.NopListener
	feed *feed
}

func (p printer) OnMessage(_ context.Context, m pubsub.Message) error {
	now := time.Now()
	p.feed.event(now, messageRecord{now, m.Source, m.Pattern, m.ID, m.Headers, payloadOf(m.Payload)}, m.Source, m.Payload)
	return nil
}

func (p printer) OnPMessage(ctx context.Context, m pubsub.Message) error { return p.OnMessage(ctx, m) }

func (a *app) subscribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "subscribe CHANNEL...",
		Short:   "Print the messages of channels as they come",
		Example: "  redisbus subscribe --pattern 'orders:*'",
		Args:    cobra.MinimumNArgs(1),
	}
	feed := a.newFeed(cmd)
	patterns := cmd.Flags().BoolP("pattern", "p", false, "the arguments are globs")
	sharded := cmd.Flags().Bool("sharded", false, "the arguments are shard channels")
	cmd.MarkFlagsMutuallyExclusive("pattern", "sharded")
	cmd.RunE = a.connected(func(ctx context.Context, names []string) error {
		topic := pubsub.Channels(names...)
		switch {
		case *patterns:
			topic = pubsub.Patterns(names...)
		case *sharded:
			topic = pubsub.Shards(names...)
		}
		container, err := pubsub.NewContainer(a.rdb, pubsub.ContainerConfig{OnGap: feed.gap, Logger: zap.NewNop()})
		if err != nil {
			return err
		}
		if _, err := container.Subscribe(ctx, topic, printer{feed: feed}); err != nil {
			return errors.Join(err, container.Close(ctx))
		}
		return feed.follow(ctx, strings.Join(names, ", "), container)
	})
	return cmd
}

// keyRecord is a keyspace event's line under --json.
type keyRecord struct {
	Time time.Time          `json:"time"`
	Type keyspace.EventType `json:"type"`
	Key  string             `json:"key"`
	DB   int                `json:"db"`
	Node string             `json:"node"`
}

func (a *app) watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "watch [GLOB]",
		Short:   "Print what happens to keys, on every master",
		Example: "  redisbus watch 'session:*' --event expired,del",
		Args:    cobra.MaximumNArgs(1),
	}
	feed := a.newFeed(cmd)
	events := cmd.Flags().StringSliceP("event", "e", nil, "only events of these `types`, such as set, del or expired (default all)")
	enable := cmd.Flags().Bool("enable", false, "add what is missing to the server's notify-keyspace-events, and leave it on")
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		cfg := keyspace.Config{Keys: "*", Enable: *enable, OnGap: feed.gap}
		cfg.OnError = func(_ context.Context, _ keyspace.Event, err error) { complain(inFlagTerms(err)) }
		cfg.Logger = warnings(func(message string) { note("%s", message) })
		if len(args) == 1 {
			cfg.Keys = args[0]
		}
		for _, event := range *events {
			cfg.Events = append(cfg.Events, keyspace.EventType(strings.ToLower(strings.TrimSpace(event))))
		}
		watcher, err := keyspace.Watch(ctx, a.rdb, func(_ context.Context, e keyspace.Event) error {
			now := time.Now()
			feed.event(now, keyRecord{now, e.Type, e.Key, e.DB, e.Node}, string(e.Type), e.Key)
			return nil
		}, cfg)
		if err != nil {
			return inFlagTerms(err)
		}
		return feed.follow(ctx, "the keys "+cfg.Keys, watcher)
	})
	return cmd
}

// inFlagTerms rewords package keyspace's advice for an operator.
func inFlagTerms(err error) error {
	_, advice, disabled := strings.Cut(err.Error(), keyspace.ErrDisabled.Error())
	if !disabled {
		return err
	}
	flags := strings.NewReplacer("set Config.Enable", "pass --enable to redisbus watch", "which Enable", "which --enable")
	return fmt.Errorf("%w%s", keyspace.ErrDisabled, flags.Replace(advice))
}

// sentinelRecord is a sentinel's event's line under --json.
type sentinelRecord struct {
	Time     time.Time          `json:"time"`
	Sentinel string             `json:"sentinel"`
	Type     sentinel.EventType `json:"type"`
	Master   string             `json:"master,omitempty"`
	Role     sentinel.Role      `json:"role,omitempty"`
	Addr     string             `json:"addr,omitempty"`
	OldAddr  string             `json:"old_addr,omitempty"`
	Raw      string             `json:"raw,omitempty"`
}

func (a *app) sentinelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sentinel",
		Short:   "Print what the URL's sentinels see and do, such as a failover",
		Example: "  redisbus sentinel --url 'redis://s1:26379?addr=s2:26379&addr=s3:26379'",
		Args:    cobra.NoArgs,
	}
	feed := a.newFeed(cmd)
	cmd.RunE = a.verb(func(ctx context.Context, _ []string) error {
		u, err := a.server.parse()
		if err != nil {
			return err
		}
		options, err := a.server.failoverOptions(u.String())
		if err != nil {
			return exitError{err, exitUsage}
		}
		watcher, err := sentinel.Watch(ctx, options.SentinelAddrs, func(_ context.Context, e sentinel.Event) error {
			now, what := time.Now(), e.Raw
			if e.Type == sentinel.SwitchMaster {
				what = fmt.Sprintf("%s from %s to %s", e.Master, e.OldAddr, e.Addr)
			}
			feed.event(now, sentinelRecord{now, e.Sentinel, e.Type, e.Master, e.Role, e.Addr, e.OldAddr, e.Raw}, e.Sentinel, string(e.Type), what)
			return nil
		}, sentinel.Config{
			Username: options.SentinelUsername, Password: options.SentinelPassword, TLSConfig: options.TLSConfig,
			OnGap: feed.gap, Logger: zap.NewNop(),
			OnError: func(_ context.Context, _ sentinel.Event, err error) { complain(err) },
		})
		if err != nil {
			return exitError{err, exitUnreachable}
		}
		return feed.follow(ctx, "the sentinels at "+strings.Join(options.SentinelAddrs, ", "), watcher)
	})
	return cmd
}
