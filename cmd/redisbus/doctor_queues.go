package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redisbus/redisbus/queue"
)

const (
	backlog check = "backlog"
	groups  check = "groups"
)

// examineQueues returns the queues' names, and what is wrong with them.
func (a *app) examineQueues(ctx context.Context) (names []string, findings []finding) {
	targets, err := a.read(ctx)
	if err != nil {
		return nil, []finding{backlog.found(unknown, err.Error(), "")}
	}
	for _, t := range targets {
		names = append(names, t.name)
	}
	fanouts, err := queue.FanoutNames(ctx, a.rdb)
	if err != nil {
		findings = append(findings, groups.found(unknown, err.Error(), ""))
	}
	isGroup := map[string]bool{}
	for _, fanout := range fanouts {
		for _, name := range groupsOf(fanout, names) {
			isGroup[name] = true
		}
	}
	for _, t := range targets {
		for _, f := range examineQueue(ctx, t, isGroup[t.name]) {
			findings = append(findings, f.about(t.name))
		}
	}

	for _, clean := range []finding{backlog.ok("no job waits without a worker"), groups.ok("no group is abandoned")} {
		if !slices.ContainsFunc(findings, func(f finding) bool { return f.Check == clean.Check }) {
			findings = append(findings, clean)
		}
	}
	return names, findings
}

func examineQueue(ctx context.Context, t target, isGroup bool) (findings []finding) {
	if t.err != nil {
		return []finding{backlog.found(faulty, t.err.Error(), "")}
	}
	s, name := t.stats, shellWord(t.name)
	stranded := s.Ready + s.Active // with no worker, the active ones are a dead worker's
	waiting := counted(s.Ready+s.Active+s.Scheduled, "job")
	if s.OldestAge >= time.Second {
		waiting += fmt.Sprintf(", the oldest for %v,", s.OldestAge.Round(time.Second))
	}
	switch {
	case s.Paused:
		findings = append(findings, backlog.found(risky, "holds "+waiting+" and is paused", "redisbus resume "+name))
	case s.Workers > 0:
	case isGroup:
		v := risky
		if stranded > 0 || hasOverdue(ctx, t) {
			v = faulty
		}
		findings = append(findings, groups.found(v, "holds "+waiting+" and has no worker, so it keeps every event without end",
			"start its service or, if that is gone for good, call Fanout.RemoveGroup"))
	case stranded > 0 || hasOverdue(ctx, t):
		findings = append(findings, backlog.found(faulty, "holds "+waiting+" and has no worker", "start a worker, or run: redisbus purge "+name))
	}
	if s.Dead > 0 {
		findings = append(findings, check("dead").found(risky, counted(s.Dead, "dead letter"), "redisbus dead list "+name))
	}
	return findings
}

// hasOverdue finds the due jobs that stay scheduled, as only a worker makes them ready.
func hasOverdue(ctx context.Context, t target) bool {
	if t.stats.Scheduled == 0 {
		return false
	}
	first, _, err := t.Jobs(ctx, queue.Scheduled, "", 1)
	return err == nil && len(first) > 0 && first[0].At.Before(time.Now())
}

// shellWord quotes a name, so that advice is safe to paste.
func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
