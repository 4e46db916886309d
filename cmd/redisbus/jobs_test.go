package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestJobsListsWithoutTaking(t *testing.T) {
	c := onServer(t)
	c.enqueue("mail", hostile+strings.Repeat("x", 1000), queue.Key("k"))
	c.enqueue("mail", "behind its key", queue.Key("k"))
	c.enqueue("mail", "\xff\x00")
	c.enqueue("mail", "later", queue.Delay(time.Hour))
	require.NoError(t, c.rdb.LPush(t.Context(), "mail", make([]string, 1500)).Err())

	r := c.run("jobs", "mail")
	require.Equal(t, 1+20, strings.Count(r.stdout, "\n"))
	require.Contains(t, r.stdout, "xxx…")
	require.Equal(t, "Not listed: 1 job behind an earlier one with the same key.\nThere are more: pass --limit 0 for all.\n", r.stderr)
	requireHarmless(t, r.stdout)

	out := c.ok("jobs", "mail", "--json", "--limit", "0")
	requireHarmless(t, out)
	all := records(t, out)
	require.Len(t, all, 1502)
	require.Equal(t, hostile+strings.Repeat("x", 1000), all[0]["payload"])
	require.Equal(t, "/wA=", all[1]["payload_base64"])
	require.Len(t, records(t, c.ok("jobs", "mail", "--json", "-n", "1001")), 1001)
	require.Equal(t, []any{"later"}, column(t, c.ok("jobs", "mail", "--scheduled", "--json"), "payload"))
	require.EqualValues(t, 1503, c.stats("mail").Ready)
}

func TestWorkersShowsWhoHoldsWhat(t *testing.T) {
	c := onServer(t)
	c.enqueue("mail", "job", queue.ID("held"))
	c.work("mail", func(context.Context, *redisbus.Message[string]) error {
		<-t.Context().Done()
		return nil
	})
	redistest.Eventually(t, "the claim", func() bool { return c.stats("mail").Active == 1 })
	require.Contains(t, c.ok("workers", "mail"), fmt.Sprint(os.Getpid()))
	require.Equal(t, []any{[]any{"held"}}, column(t, c.ok("workers", "mail", "--json"), "jobs"))
}

func TestDeadLettersAreListedAndShown(t *testing.T) {
	c := onServer(t)
	c.bury("mail", "first", hostile, "panic: "+hostile+"\n\tmain.go:7")
	c.bury("mail", "second", "b", "no")

	list, shown := c.ok("dead", "list", "mail"), c.ok("dead", "show", "mail", "first")
	requireHarmless(t, list+shown)
	require.Regexp(t, `\nsecond +\d{4}-\S+ \S+ +1  b +no\n`, list)
	require.Contains(t, shown, "header    tenant=acme\n")
	require.Contains(t, shown, "\n              main.go:7\npayload   \\x1b]0;owned")
	require.Equal(t, []any{"first", "second"}, column(t, c.ok("dead", "list", "mail", "--json"), "id"))
	require.Subset(t, records(t, c.ok("dead", "show", "mail", "second", "--json"))[0], map[string]any{"payload": "b", "last_error": "no"})
	c.fails(exitNotFound, "no such dead letter", "dead", "show", "mail", "third")
}

func TestDeadLettersAreRedrivenAndDeleted(t *testing.T) {
	c := onServer(t)
	for _, id := range []string{"a", "b", "c", "d"} {
		c.bury("mail", id, id, "no")
	}
	c.bury("other", "a", "a", "no")

	r := c.fails(exitNotFound, `"typo"`, "dead", "redrive", "mail", "typo", "a")
	require.Equal(t, "1 dead letter redriven.\n", r.stdout)
	c.fails(exitUsage, "delete 1 dead letter", "dead", "delete", "mail", "b")
	c.ok("dead", "delete", "mail", "b", "--yes")
	c.fails(exitFailed, "the ID is empty", "dead", "delete", "mail", "", "--yes")
	c.fails(exitUsage, "redrive 2 dead letters", "dead", "redrive", "mail", "--all")
	require.JSONEq(t, `{"queue":"mail","action":"redriven","count":2}`, c.ok("dead", "redrive", "mail", "--all", "-y", "--json"))
	require.Equal(t, []string{"a", "c", "d"}, c.ready("mail"))

	require.Equal(t, "1 dead letter deleted.\n", c.ok("dead", "delete", "other", "--all", "-y"))
	require.Equal(t, queue.Stats{Failed: 1}, c.stats("other"))
}

func TestPauseAndResume(t *testing.T) {
	c := onServer(t)
	c.enqueue("mail", "job")
	require.JSONEq(t, `{"queue":"mail","paused":true}`, c.ok("pause", "mail", "--json"))
	require.True(t, c.stats("mail").Paused)
	require.Contains(t, c.ok("stats"), "mail (paused)")
	c.ok("resume", "mail")
	require.False(t, c.stats("mail").Paused)

	c.fails(exitNotFound, "no queue", "pause", "mial")
	require.False(t, c.stats("mial").Paused)
}

func TestPurgeAsksFirst(t *testing.T) {
	c := onServer(t)
	c.bury("mail", "x", "dead", "no")
	c.enqueue("mail", "now")
	c.enqueue("mail", "later", queue.Delay(time.Hour))
	ask := func() *process {
		return c.onTerminal(roomy, "purge", "mail").await(`delete 2 waiting jobs of queue "mail". Go ahead? [y/N]`)
	}

	require.Equal(t, exitUsage, c.pipe("y\n", "purge", "mail").code, "a pipe cannot consent")
	require.Equal(t, exitFailed, ask().typeIn("\n").wait().code)
	require.Equal(t, exitInterrupted, ask().interrupt().code)
	require.Equal(t, []string{"now"}, c.ready("mail"))

	r := ask().typeIn("y\n").wait()
	require.Zero(t, r.code)
	require.Contains(t, r.stdout, "2 waiting jobs deleted.")
	require.Equal(t, queue.Stats{Dead: 1, Failed: 1}, c.stats("mail"))
}

func TestALongPurgeShowsProgressOnATerminal(t *testing.T) {
	c := onServer(t)
	const jobs = 100_000
	require.NoError(t, c.rdb.LPush(t.Context(), "mail", make([]string, jobs)).Err())
	slow := redistest.NewProxy(t, strings.TrimPrefix(c.url, "redis://"))
	slow.SetDelay(100 * time.Millisecond)

	r := c.withURL("redis://"+slow.Addr).onTerminal(roomy, "purge", "mail", "-y").await("of 100,000 waiting jobs left").interrupt()
	require.Equal(t, exitInterrupted, r.code)
	require.Contains(t, r.stdout, "waiting jobs deleted.")
}
