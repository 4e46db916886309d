package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
)

// verdict is how bad a finding is.
type verdict string

const (
	healthy verdict = "ok"
	unknown verdict = "unknown" // the server would not say
	risky   verdict = "warning" // it may be intended
	faulty  verdict = "fault"   // jobs are being lost or left, or will be
)

// finding is the result of one check.
type finding struct {
	Check   string  `json:"check"`
	Verdict verdict `json:"verdict"`
	Subject string  `json:"subject,omitempty"` // a Cluster node or a queue
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
}

// check makes the findings of one check.
type check string

func (c check) ok(detail string) finding { return c.found(healthy, detail, "") }

func (c check) cannotTell(err error) finding {
	return c.found(unknown, err.Error(), "check it in the server's or the provider's settings")
}

func (c check) found(v verdict, detail, fix string) finding {
	return finding{Check: string(c), Verdict: v, Detail: detail, Fix: fix}
}

func (f finding) about(subject string) finding {
	f.Subject = subject
	return f
}

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check for what silently breaks messaging, and say how to fix it",
		Long: `Check the eviction policy, persistence, replicas, keyspace events, ACL rights,
backlogs with no worker and abandoned groups, and say how to fix each. It changes
no setting and no job. Use your application's URL, so that its rights are checked.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	channels := cmd.Flags().StringArray("channel", nil, "check the rights to this channel; may be repeated (default to any channel)")
	strict := cmd.Flags().Bool("strict", false, "exit with 5 on a warning too")
	cmd.RunE = a.connected(func(ctx context.Context, _ []string) error {
		queues, queueFindings := a.examineQueues(ctx)
		findings, err := a.onEachMaster(ctx, func(node *redis.Client) []finding {
			return append(examineServer(ctx, node), examineRights(ctx, node, queues, *channels)...)
		})
		findings = slices.Concat(findings, []finding{a.examineKeyspace(ctx)}, queueFindings)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		return a.diagnose(findings, *strict)
	})
	return cmd
}

func (a *app) diagnose(findings []finding, strict bool) error {
	tally := map[verdict]int{}
	for _, f := range findings {
		tally[f.Verdict]++
		detail := f.Detail
		if f.Subject != "" {
			detail = f.Subject + ": " + detail
		}
		a.report(f, "%-8s %-12s %s", f.Verdict, f.Check, detail)
		if f.Fix != "" && !a.json {
			a.printf("%-21s fix: %s", "", f.Fix)
		}
	}
	if tally[faulty] > 0 || strict && tally[risky] > 0 {
		return exitf(exitFaulty, "%s and %s", counted(tally[faulty], "fault"), counted(tally[risky], "warning"))
	}
	return nil
}

// onEachMaster gathers findings, and in a Cluster says which master each is about.
func (a *app) onEachMaster(ctx context.Context, examine func(*redis.Client) []finding) (all []finding, err error) {
	cluster, ok := a.rdb.(*redis.ClusterClient)
	if !ok {
		return examine(a.rdb.(*redis.Client)), nil
	}
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		findings := examine(node)
		mu.Lock()
		defer mu.Unlock()
		for _, f := range findings {
			all = append(all, f.about(node.Options().Addr))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("find the Cluster's masters: %w", err)
	}
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(a.Subject, b.Subject) })
	return all, nil
}
