package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/redisbus/redisbus/queue"
)

func (a *app) pauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause QUEUE", Short: "Stop every worker from taking jobs; new jobs are still accepted", Args: cobra.ExactArgs(1)}
	return a.onQueue(cmd, func(ctx context.Context, q target, _ []string) error {
		return a.reportPause(q, true, "is paused", q.Pause(ctx))
	})
}

func (a *app) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resume QUEUE", Short: "Let workers take jobs again", Args: cobra.ExactArgs(1)}
	return a.onQueue(cmd, func(ctx context.Context, q target, _ []string) error {
		return a.reportPause(q, false, "is running", q.Resume(ctx))
	})
}

func (a *app) reportPause(q target, paused bool, state string, err error) error {
	if err == nil {
		a.report(struct {
			Queue  string `json:"queue"`
			Paused bool   `json:"paused"`
		}{q.name, paused}, "Queue %q %s.", q.name, state)
	}
	return err
}

func (a *app) purgeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "purge QUEUE", Short: "Delete the ready and scheduled jobs; active jobs and dead letters stay", Args: cobra.ExactArgs(1)}
	consent := askFirst(cmd)
	waiting := func(s queue.Stats) int64 { return s.Ready + s.Scheduled }
	return a.onQueue(cmd, func(ctx context.Context, q target, _ []string) error {
		return a.carryOut(ctx, q, chore{
			verb: "delete", past: "deleted", noun: "waiting job", size: waiting(q.stats), left: waiting,
			do: func() (int64, error) { return q.Purge(ctx) },
		}, consent)
	})
}

// chore is a change to many jobs of one queue.
type chore struct {
	verb, past, noun string
	size             int64
	do               func() (int64, error)
	left             func(queue.Stats) int64 // nil if it is too short for progress
}

// carryOut asks first, shows progress, and says how far it got even if it fails.
func (a *app) carryOut(ctx context.Context, q target, c chore, consent *consent) error {
	if err := consent.confirm(ctx, fmt.Sprintf("%s %s of queue %q", c.verb, counted(c.size, c.noun), q.name)); err != nil {
		return err
	}
	stop := func() {}
	if c.left != nil {
		stop = showProgress(ctx, func(ctx context.Context) string {
			stats, err := q.Stats(ctx)
			if err != nil {
				return "waiting for Redis"
			}
			return fmt.Sprintf("%s of %s left", count(c.left(stats)), counted(c.size, c.noun))
		})
	}
	done, err := c.do()
	stop()
	a.report(struct {
		Queue  string `json:"queue"`
		Action string `json:"action"`
		Count  int64  `json:"count"`
	}{q.name, c.past, done}, "%s %s.", counted(done, c.noun), c.past)
	return err
}
