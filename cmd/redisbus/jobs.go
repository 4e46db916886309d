package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/redisbus/redisbus/queue"
)

// jobRecord is a job's line under --json.
type jobRecord struct {
	Queue     string            `json:"queue"`
	ID        string            `json:"id,omitempty"`
	Key       string            `json:"key,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	SentAt    time.Time         `json:"sent_at,omitzero"`
	At        time.Time         `json:"at,omitzero"` // when it is due, or when it died
	Attempts  int               `json:"attempts"`
	LastError string            `json:"last_error,omitempty"`
	payload
}

func recordOf(job queue.JobInfo) jobRecord {
	return jobRecord{job.Queue, job.ID, job.Key, job.Headers, job.SentAt, job.At, job.Attempts, job.LastError, payloadOf(string(job.Payload))}
}

func (a *app) jobsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "jobs QUEUE", Short: "List the jobs that wait, next first, and take none", Args: cobra.ExactArgs(1)}
	scheduled := cmd.Flags().Bool("scheduled", false, "list those that wait for a delay or a retry, not the ready ones")
	limit := limitFlag(cmd)
	return a.onQueue(cmd, func(ctx context.Context, q target, _ []string) error {
		if *scheduled {
			return a.listJobs(ctx, q, queue.Scheduled, *limit)
		}
		if q.stats.Blocked > 0 {
			note("Not listed: %s behind an earlier one with the same key.", counted(q.stats.Blocked, "job"))
		}
		return a.listJobs(ctx, q, queue.Ready, *limit)
	})
}

func limitFlag(cmd *cobra.Command) *uint32 {
	return cmd.Flags().Uint32P("limit", "n", 20, "the most to list, or 0 for all")
}

func (a *app) listJobs(ctx context.Context, q target, state queue.State, limit uint32) error {
	const pageSize = 1000
	when := map[queue.State]string{queue.Ready: "sent", queue.Scheduled: "due", queue.Dead: "died"}[state]
	list := a.list("id", when, "attempts", "payload", "last error")
	cursor := ""
	for listed := 0; listed == 0 || cursor != "" && listed != int(limit); {
		size := pageSize
		if limit > 0 {
			size = min(size, int(limit)-listed)
		}
		jobs, next, err := q.Jobs(ctx, state, cursor, size)
		if err != nil {
			return err
		}
		for _, job := range jobs {
			at := job.At
			if state == queue.Ready {
				at = job.SentAt
			}
			list.add(recordOf(job), job.ID, localTime(at), job.Attempts, excerpt(string(job.Payload)), excerpt(job.LastError))
		}
		if listed, cursor = listed+len(jobs), next; len(jobs) == 0 {
			break
		}
	}
	list.end(fmt.Sprintf("Queue %q has no %s jobs.", q.name, state))
	if err := a.stdout.Flush(); err != nil || cursor == "" {
		return err
	}
	note("There are more: pass --limit 0 for all.")
	return nil
}

// workerRecord is a worker's line under --json.
type workerRecord struct {
	ID          string    `json:"id"`
	Host        string    `json:"host"`
	PID         int       `json:"pid"`
	Concurrency int       `json:"concurrency"`
	Started     time.Time `json:"started"`
	Jobs        []string  `json:"jobs,omitempty"`
}

func (a *app) workersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workers QUEUE", Short: "List the live workers, and the jobs that they hold", Args: cobra.ExactArgs(1)}
	return a.onQueue(cmd, func(ctx context.Context, q target, _ []string) error {
		workers, err := q.Workers(ctx)
		if err != nil {
			return err
		}
		list := a.list("id", "host", "pid", "started", "concurrency", "jobs held")
		for _, w := range workers {
			list.add(workerRecord(w), w.ID, w.Host, w.PID, localTime(w.Started), w.Concurrency, len(w.Jobs))
		}
		list.end(fmt.Sprintf("Queue %q has no workers.", q.name))
		return nil
	})
}
