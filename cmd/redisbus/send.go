package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

// headerFlag is a flag that can be repeated. pflag's own map would split a value
// at its commas.
type headerFlag map[string]string

func headersOf(cmd *cobra.Command, usage string) headerFlag {
	h := headerFlag{}
	cmd.Flags().VarP(h, "header", "H", usage)
	return h
}

func (h headerFlag) String() string { return strings.Join(slices.Sorted(maps.Keys(h)), " ") }
func (h headerFlag) Type() string   { return "name=value" }

func (h headerFlag) Set(pair string) error {
	name, value, ok := strings.Cut(pair, "=")
	if !ok || name == "" {
		return errors.New("write it as name=value")
	}
	h[name] = value
	return nil
}

// jobFlags are the flags of enqueue.
type jobFlags struct {
	id, key       string
	delay         time.Duration
	headers       headerFlag
	fanout, plain bool
}

func (f *jobFlags) options() (opts []queue.Option) {
	if f.id != "" {
		opts = append(opts, queue.ID(f.id))
	}
	if f.key != "" {
		opts = append(opts, queue.Key(f.key))
	}
	if f.delay != 0 {
		opts = append(opts, queue.Delay(f.delay))
	}
	for name, value := range f.headers {
		opts = append(opts, queue.Header(name, value))
	}
	return opts
}

func (a *app) enqueueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "enqueue QUEUE [PAYLOAD]",
		Short: "Add a job, or one for each line of a file or of standard input",
		Example: `  redisbus enqueue emails '{"to":"ada@example.com"}' --delay 1h
  redisbus enqueue paid --fanout --file events.jsonl`,
		ValidArgsFunction: a.completeQueue,
	}
	in, f := takeInput(cmd), jobFlags{headers: headersOf(cmd, "add a header; may be repeated")}
	cmd.Flags().StringVar(&f.id, "id", "", "name the job, so that a repeat is refused")
	cmd.Flags().StringVar(&f.key, "key", "", "run after the earlier jobs with this key")
	cmd.Flags().DurationVar(&f.delay, "delay", 0, "hold back for this long, such as 90s or 2h")
	cmd.Flags().BoolVar(&f.fanout, "fanout", false, "publish to every group of the fan-out of this name")
	cmd.Flags().BoolVar(&f.plain, "plain", false, "write bare payloads, for consumers that BRPOP the list")
	for _, needsHeader := range []string{"id", "key", "delay", "header"} {
		cmd.MarkFlagsMutuallyExclusive("plain", needsHeader)
	}
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		if f.id != "" && len(args) == 1 {
			return exitf(exitUsage, "--id names one job: give its payload as an argument")
		}
		send, err := f.sender(ctx, a.rdb, args[0])
		if err != nil {
			return err
		}
		opts := f.options()
		if len(args) == 1 {
			return a.stream(ctx, in, "job", func(payloads []string) error {
				_, err := send.many(ctx, payloads, opts...)
				return err
			})
		}
		id, err := send.one(ctx, args[1], opts...)
		if err == nil || errors.Is(err, redisbus.ErrOutcomeUnknown) && id != "" {
			a.report(struct {
				ID string `json:"id"`
			}{id}, "%s", id)
		}
		return err
	})
	return cmd
}

// jobSender is a queue or a fan-out.
type jobSender struct {
	one  func(context.Context, string, ...queue.Option) (string, error)
	many func(context.Context, []string, ...queue.Option) ([]string, error)
}

func (f *jobFlags) sender(ctx context.Context, rdb redis.UniversalClient, name string) (jobSender, error) {
	cfg := queue.Config{Plain: f.plain}
	if f.fanout {
		fanout, err := queue.NewFanout[string](rdb, name, cfg)
		return jobSender{fanout.Publish, fanout.PublishBatch}, err
	}
	// An ACL may hide the names and still allow the send, so an error here is no obstacle.
	if fanouts, _ := queue.FanoutNames(ctx, rdb); slices.Contains(fanouts, name) {
		if queues, _ := queue.Names(ctx, rdb); !slices.Contains(queues, name) {
			return jobSender{}, exitf(exitUsage, "%q is a fan-out, and no group would get the job: pass --fanout", name)
		}
	}
	q, err := queue.New[string](rdb, name, cfg)
	return jobSender{q.Enqueue, q.EnqueueBatch}, err
}

func (a *app) publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "publish CHANNEL [PAYLOAD]",
		Short:             "Publish a message, or one for each line of a file or of standard input",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	in, headers := takeInput(cmd), headersOf(cmd, "add a header, which puts a line ahead of the payload; may be repeated")
	sharded := cmd.Flags().Bool("sharded", false, "publish to a shard channel")
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		publisher, err := pubsub.NewPublisher[string](a.rdb, pubsub.PublisherConfig{Sharded: *sharded, Headers: len(headers) > 0})
		if err != nil {
			return err
		}
		var opts []pubsub.PublishOption
		for name, value := range headers {
			opts = append(opts, pubsub.Header(name, value))
		}
		if len(args) == 1 {
			return a.stream(ctx, in, "message", func(payloads []string) error {
				return publisher.PublishBatch(ctx, args[0], payloads, opts...)
			})
		}
		receivers, err := publisher.Publish(ctx, args[0], args[1], opts...)
		if err != nil {
			return err
		}
		where := ""
		if _, cluster := a.rdb.(*redis.ClusterClient); cluster && !*sharded {
			where = " on the channel's node; other nodes do not say"
		}
		a.report(struct {
			Receivers int64 `json:"receivers"`
		}{receivers}, "Published to %s%s.", counted(receivers, "receiver"), where)
		return nil
	})
	return cmd
}
