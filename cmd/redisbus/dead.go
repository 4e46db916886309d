package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redisbus/redisbus/queue"
)

func (a *app) deadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "List, show, redrive or delete dead letters",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("dead needs one of list, show, redrive and delete")
		},
	}
	cmd.AddCommand(
		a.deadListCommand(),
		a.deadShowCommand(),
		a.deadChangeCommand(deadChange{
			verb: "redrive", past: "redriven", about: "Make dead letters ready again, with no attempts spent",
			one: (*queue.Admin).Redrive, all: (*queue.Admin).RedriveAll,
		}),
		a.deadChangeCommand(deadChange{
			verb: "delete", past: "deleted", about: "Delete dead letters", destructive: true,
			one: (*queue.Admin).DeleteDead, all: (*queue.Admin).DeleteAllDead,
		}),
	)
	return cmd
}

func (a *app) deadListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list QUEUE", Short: "List dead letters, oldest first", Args: cobra.ExactArgs(1)}
	limit := limitFlag(cmd)
	return a.onQueue(cmd, func(ctx context.Context, q target, _ []string) error {
		return a.listJobs(ctx, q, queue.Dead, *limit)
	})
}

func (a *app) deadShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show QUEUE ID", Short: "Show a dead letter in full", Args: cobra.ExactArgs(2)}
	return a.onQueue(cmd, func(ctx context.Context, q target, ids []string) error {
		job, err := q.DeadLetter(ctx, ids[0])
		if err != nil {
			return err
		}
		if a.json {
			a.printJSON(recordOf(job))
			return nil
		}
		field := func(name, value string) {
			for line := range strings.Lines(value) { // a panic's stack has many
				a.printf("%-9s %s", name, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
				name = ""
			}
		}
		field("id", job.ID)
		field("key", job.Key)
		field("sent", localTime(job.SentAt))
		field("died", localTime(job.At))
		field("attempts", fmt.Sprint(job.Attempts))
		for _, name := range slices.Sorted(maps.Keys(job.Headers)) {
			field("header", visible(name+"="+job.Headers[name]))
		}
		field("error", job.LastError)
		field("payload", visible(string(job.Payload)))
		return nil
	})
}

// deadChange is something to do to the dead letters named, or to all.
type deadChange struct {
	verb, past, about string
	destructive       bool // it asks first even about those named
	one               func(*queue.Admin, context.Context, string) error
	all               func(*queue.Admin, context.Context) (int64, error)
}

func (a *app) deadChangeCommand(change deadChange) *cobra.Command {
	cmd := &cobra.Command{Use: change.verb + " QUEUE {ID... | --all}", Short: change.about}
	all := cmd.Flags().Bool("all", false, change.verb+" every dead letter of the queue")
	consent := askFirst(cmd)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 || *all == (len(args) > 1) {
			return errors.New("name a queue, and then either IDs or --all")
		}
		return nil
	}
	return a.onQueue(cmd, func(ctx context.Context, q target, ids []string) error {
		job := chore{verb: change.verb, past: change.past, noun: "dead letter", size: int64(len(ids))}
		if *all {
			job.size, job.left = q.stats.Dead, func(s queue.Stats) int64 { return s.Dead }
			job.do = func() (int64, error) { return change.all(q.Admin, ctx) }
		} else {
			consent.given = consent.given || !change.destructive
			job.do = func() (int64, error) { return change.each(ctx, q, ids) }
		}
		return a.carryOut(ctx, q, job, consent)
	})
}

// each goes on past an unknown ID, and stops at any other error.
func (c deadChange) each(ctx context.Context, q target, ids []string) (done int64, missing error) {
	for _, id := range ids {
		switch err := c.one(q.Admin, ctx, id); {
		case err == nil:
			done++
		case errors.Is(err, queue.ErrNotFound):
			missing = errors.Join(missing, err)
		default:
			return done, exitError{errors.Join(missing, err), exitFailed}
		}
	}
	return done, missing
}
