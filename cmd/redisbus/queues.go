package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/redisbus/redisbus/queue"
)

// target is a queue with its figures, or with the reason why there are none.
type target struct {
	*queue.Admin
	name  string
	stats queue.Stats
	err   error
}

// read returns the named queues, or all if there is no name.
func (a *app) read(ctx context.Context, names ...string) (targets []target, err error) {
	if len(names) == 0 {
		if names, err = queue.Names(ctx, a.rdb); err != nil {
			return nil, err
		}
	}
	targets = make([]target, len(names))
	var reads errgroup.Group
	reads.SetLimit(8)
	for i, name := range names {
		reads.Go(func() error {
			t := &targets[i]
			t.name = name
			if t.Admin, t.err = queue.NewAdmin(a.rdb, name); t.err == nil {
				t.stats, t.err = t.Stats(ctx)
			}
			return nil
		})
	}
	return targets, reads.Wait()
}

// find returns a queue that exists, so that a mistyped name is not taken for an
// empty queue. A list that only other clients have filled counts.
func (a *app) find(ctx context.Context, name string) (target, error) {
	targets, err := a.read(ctx, name)
	if err != nil {
		return target{}, err
	}
	t := targets[0]
	if t.err != nil || t.stats != (queue.Stats{}) {
		return t, t.err
	}
	names, err := queue.Names(ctx, a.rdb)
	if err != nil || slices.Contains(names, name) {
		return t, err
	}
	if groups := groupsOf(name, names); len(groups) > 0 {
		return t, exitf(exitNotFound, "%q is a fan-out: name one of its groups, such as '%s'", name, groups[0])
	}
	return t, exitf(exitNotFound, "there is no queue %q: 'redisbus stats' lists them", name)
}

// groupsOf returns those of the queues that are named as a fan-out's groups.
func groupsOf(fanout string, queues []string) []string {
	return slices.DeleteFunc(slices.Clone(queues), func(name string) bool { return !strings.HasPrefix(name, "{"+fanout+"}:") })
}

// onQueue finishes a command whose first argument is a queue that exists.
func (a *app) onQueue(cmd *cobra.Command, do func(ctx context.Context, q target, rest []string) error) *cobra.Command {
	cmd.ValidArgsFunction = a.completeQueue
	cmd.RunE = a.connected(func(ctx context.Context, args []string) error {
		q, err := a.find(ctx, args[0])
		if err != nil {
			return err
		}
		return do(ctx, q, args[1:])
	})
	return cmd
}

// completeQueue gives the shell the server's queues for a first argument.
func (a *app) completeQueue(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	rdb, err := a.server.connect(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	defer rdb.Close()
	names, err := queue.Names(ctx, rdb)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.DeleteFunc(names, func(name string) bool {
		// Cobra's bash script expands what it is given, so a name must hold no substitution.
		return !strings.HasPrefix(name, prefix) || name != visible(name) || strings.ContainsAny(name, "$`(")
	}), cobra.ShellCompDirectiveNoFileComp
}
