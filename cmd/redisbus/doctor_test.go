package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

type diagnosis struct {
	code     int
	findings map[check][]finding
}

func (c cli) doctor(args ...string) diagnosis {
	c.t.Helper()
	r := c.run(append(args, "doctor", "--json")...)
	d := diagnosis{r.code, map[check][]finding{}}
	for line := range strings.Lines(r.stdout) {
		var f finding
		require.NoError(c.t, json.Unmarshal([]byte(line), &f))
		d.findings[check(f.Check)] = append(d.findings[check(f.Check)], f)
	}
	require.NotEmpty(c.t, d.findings, r.stderr)
	return d
}

// verdicts returns the checks that were not ok.
func (d diagnosis) verdicts() map[string]verdict {
	verdicts := map[string]verdict{}
	for _, findings := range d.findings {
		for _, f := range findings {
			if f.Verdict != healthy {
				verdicts[strings.TrimSpace(f.Check+" "+f.Subject)] = f.Verdict
			}
		}
	}
	return verdicts
}

func (c cli) do(command string) {
	c.t.Helper()
	var args []any
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	require.NoError(c.t, c.rdb.Do(c.t.Context(), args...).Err(), command)
}

func TestDoctorsAdviceCuresAServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru")
	c := cli{t, "redis://" + server.Addr, server.Client()}
	d := c.doctor()
	require.Equal(t, exitFaulty, d.code)
	require.Equal(t, map[string]verdict{"eviction": faulty, "persistence": faulty, "replicas": risky, "keyspace": risky}, d.verdicts())
	require.Regexp(t, `fault +eviction +allkeys-lru deletes.*\n +fix: CONFIG SET`, c.fails(exitFaulty, "2 faults and 2 warnings", "doctor").stdout)
	require.Zero(t, c.rdb.DBSize(t.Context()).Val())

	replica := server.AddReplica()
	for _, check := range []check{eviction, persistence} {
		c.do(regexp.MustCompile(`CONFIG SET [^,]+`).FindString(d.findings[check][0].Fix))
	}
	require.Zero(t, c.doctor().code)
	require.Equal(t, exitFaulty, c.doctor("--strict=true").code)
	c.do(regexp.MustCompile(`CONFIG SET [^,]+`).FindString(d.findings[keyEvents][0].Fix))
	require.Empty(t, c.doctor().verdicts())
	require.Equal(t, faulty, c.withURL("redis://" + replica.Addr).doctor().verdicts()["replicas"])
}

func TestDoctorFindsJobsThatNobodyWillRun(t *testing.T) {
	c := onServer(t, "--appendonly", "yes", "--notify-keyspace-events", "KA")
	c.work("worked", succeed)
	c.enqueue("stranded", "job")
	c.enqueue("later", "job", queue.Delay(time.Hour))
	c.enqueue("overdue", "job", queue.Delay(time.Millisecond))
	c.bury("it's", "x", "job", "no")
	c.enqueue("paused", "job")
	c.ok("pause", "paused")
	c.group("paid", "new")
	c.work(c.group("paid", "stock").Name(), succeed)
	c.enqueue(c.group("paid", "gone").Name(), "event")

	d := c.doctor()
	require.Equal(t, exitFaulty, d.code)
	require.Equal(t, map[string]verdict{
		"replicas": risky, "backlog stranded": faulty, "backlog overdue": faulty, "backlog paused": risky, "dead it's": risky,
		"groups {paid}:gone": faulty, "groups {paid}:new": risky,
	}, d.verdicts())
	require.Equal(t, `redisbus dead list 'it'\''s'`, d.findings["dead"][0].Fix)
	require.Equal(t, []string{"job"}, c.ready("stranded"))
}

func TestTheRightsThatDoctorAsksForAreEnough(t *testing.T) {
	c := onServer(t)
	c.enqueue("mail", "job")
	c.enqueue("a* +@all", "job")
	c.do("ACL SETUSER app on >pw resetchannels +multi +sscan +brpop +subscribe ~redisbus:queues")
	app := c.withURL(strings.Replace(c.url, "//", "//app:pw@", 1))

	found := app.doctor("--channel=news").findings[rights][0]
	require.Equal(t, faulty, found.Verdict)
	require.Subset(t, strings.Fields(found.Fix), []string{"+evalsha", "+blmove", "+wait", "+publish", "~mail", `~a\*?+@all`, "~redisbus:*", "&news"})
	require.NotContains(t, strings.Fields(found.Fix), "+sscan")
	c.do(found.Fix)
	require.Equal(t, healthy, app.doctor("--channel=news").findings[rights][0].Verdict)
	require.Equal(t, risky, app.doctor().findings[rights][0].Verdict, "other channels are still denied")

	options, err := redis.ParseURL(app.url)
	require.NoError(t, err)
	app.rdb = redis.NewClient(options)
	t.Cleanup(func() { app.rdb.Close() })
	app.ok("purge", "mail", "-y")
	app.bury("mail", "x", "job", "no")
	app.ok("dead", "redrive", "mail", "x")
	app.work("mail", succeed)
	redistest.Eventually(t, "the job", func() bool { return c.stats("mail").Done == 1 })
	listener := app.start("subscribe", "news", "-n", "1").await("Listening")
	app.ok("publish", "news", "hello")
	require.Zero(t, listener.wait().code)
}

func TestDoctorSaysWhatItCannotTell(t *testing.T) {
	c := onServer(t)
	c.do("ACL SETUSER app on >pw allchannels +@all -info -config -multi")
	verdicts := c.withURL(strings.Replace(c.url, "//", "//app:pw@", 1)).doctor().verdicts()
	require.Equal(t, map[string]verdict{
		"eviction": unknown, "persistence": unknown, "replicas": unknown, "acl": unknown, "keyspace": unknown, "backlog": unknown,
	}, verdicts)
}

func TestDoctorKnowsEveryCommandOfTheScripts(t *testing.T) {
	scripts, err := filepath.Glob("../../internal/store/lua/*.lua")
	require.NoError(t, err)
	lockScripts, err := filepath.Glob("../../lock/lua/*.lua")
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	require.NotEmpty(t, lockScripts)
	for _, script := range append(scripts, lockScripts...) {
		source, err := os.ReadFile(script)
		require.NoError(t, err)
		for _, call := range regexp.MustCompile(`call\('(\w+)'`).FindAllStringSubmatch(string(source), -1) {
			require.True(t, slices.Contains(slices.Concat(commandsByArity...), strings.ToLower(call[1])), "%s calls %s: add it to commandsByArity", script, call[1])
		}
	}
}
