package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
)

// queueRecord is a queue's line under --json.
type queueRecord struct {
	Queue         string  `json:"queue"`
	Ready         int64   `json:"ready"`
	Blocked       int64   `json:"blocked"`
	Active        int64   `json:"active"`
	Scheduled     int64   `json:"scheduled"`
	Dead          int64   `json:"dead"`
	Done          int64   `json:"done"`
	Failed        int64   `json:"failed"`
	OldestSeconds float64 `json:"oldest_seconds"`
	Workers       int     `json:"workers"`
	Paused        bool    `json:"paused"`

	Time time.Time `json:"time,omitzero"` // with the rates, under --watch
	*rates
}

func (t target) record() queueRecord {
	s := t.stats
	return queueRecord{
		Queue: t.name, Ready: s.Ready, Blocked: s.Blocked, Active: s.Active, Scheduled: s.Scheduled, Dead: s.Dead,
		Done: s.Done, Failed: s.Failed, OldestSeconds: s.OldestAge.Seconds(), Workers: s.Workers, Paused: s.Paused,
	}
}

var statsHeader = []any{"queue", "ready", "active", "scheduled", "dead", "workers", "oldest"}

func (t target) cells() []any {
	name, oldest, s := t.name, "-", t.stats
	if s.Paused {
		name += " (paused)"
	}
	if s.OldestAge > 0 {
		oldest = s.OldestAge.Round(time.Second).String()
	}
	return []any{name, count(s.Ready), count(s.Active), count(s.Scheduled), count(s.Dead), count(s.Workers), oldest}
}

func (a *app) statsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "stats [QUEUE...]",
		Short:             "Count the jobs of every queue and group, or of those named",
		ValidArgsFunction: a.completeQueue,
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "refresh in place, with rates and the backlog's trend")
	interval := cmd.Flags().Duration("interval", time.Second, "time between refreshes")
	cmd.RunE = a.connected(func(ctx context.Context, names []string) error {
		if *interval <= 0 {
			return exitf(exitUsage, "--interval must be positive")
		}
		for _, name := range names {
			if _, err := a.find(ctx, name); err != nil {
				return err
			}
		}
		if *watch {
			return a.watchStats(ctx, names, *interval)
		}
		targets, err := a.readable(ctx, names)
		list := a.list(statsHeader...)
		for _, t := range targets {
			list.add(t.record(), t.cells()...)
		}
		if err == nil || len(targets) > 0 {
			list.end("There are no queues.")
		}
		return err
	})
	return cmd
}

// readable returns the queues that could be read, so that one broken queue hides
// no other, and the errors of the rest.
func (a *app) readable(ctx context.Context, names []string) ([]target, error) {
	targets, err := a.read(ctx, names...)
	for _, t := range targets {
		err = errors.Join(err, t.err)
	}
	return slices.DeleteFunc(targets, func(t target) bool { return t.err != nil }), err
}
