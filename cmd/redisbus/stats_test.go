package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestStatsCountsQueuesAndGroups(t *testing.T) {
	c := onServer(t)
	require.Equal(t, result{stderr: "There are no queues.\n"}, c.run("stats"))

	c.bury("mail", "x", "bad", "no")
	c.enqueue("mail", "later", queue.Delay(time.Hour))
	old := fmt.Sprintf("\x1erb1 old %d\njob", time.Now().Add(-time.Hour).UnixMilli())
	require.NoError(t, c.rdb.LPush(t.Context(), "mail", old).Err())
	require.NoError(t, c.rdb.LPush(t.Context(), "mail", make([]string, 1200)).Err())
	c.work(c.group("paid", "stock").Name(), succeed)

	require.Regexp(t, `^QUEUE +READY  ACTIVE  SCHEDULED  DEAD  WORKERS  OLDEST
mail          1,201       0          1     1        0  1h0m\d+s
\{paid\}:stock      0       0          0     0        1  -
$`, c.ok("stats"))
	mail := records(t, c.ok("stats", "mail", "--json"))
	require.Len(t, mail, 1)
	require.Subset(t, mail[0], map[string]any{"queue": "mail", "ready": 1201.0, "scheduled": 1.0, "dead": 1.0, "failed": 1.0, "paused": false})
	require.InDelta(t, 3600, mail[0]["oldest_seconds"], 60)

	c.fails(exitNotFound, `no queue "mial"`, "stats", "mial")
	c.fails(exitNotFound, "such as '{paid}:stock'", "stats", "paid")
}

func TestABrokenQueueHidesNoOther(t *testing.T) {
	c := onServer(t)
	c.enqueue("broken", "job")
	c.enqueue("mail"+hostile, "job")
	require.NoError(t, c.rdb.Set(t.Context(), "broken", "text", 0).Err())
	r := c.fails(exitFailed, `queue "broken": one of its keys holds other data`, "stats")
	require.Contains(t, r.stdout, `mail\x1b]0;owned\a\u009b2J\x7f\u202e\r`)
	requireHarmless(t, r.stdout)
}

func TestWatchRedrawsInPlaceWithinTheScreen(t *testing.T) {
	c := onServer(t)
	for i := range 9 {
		c.enqueue(fmt.Sprint("q", i), "job")
	}
	p := c.onTerminal(pty.Winsize{Rows: 6, Cols: 120}, "stats", "--watch", "--interval", "20ms").await("██")
	c.ok("purge", "q0", "--yes")
	r := p.await("█▁").interrupt()

	require.Zero(t, r.code)
	require.True(t, strings.HasPrefix(r.stdout, enterScreen) && strings.HasSuffix(r.stdout, leaveScreen), "%q", r.stdout)
	frame := strings.Split(r.stdout, cursorHome)[1]
	require.Equal(t, 5, strings.Count(frame, "\n"))
	require.Contains(t, frame, "and 7 more")
}

func TestWatchGivesRatesAndOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	c := cli{t, "redis://" + proxy.Addr, server.Client()}
	c.enqueue("mail", "job")
	p := c.start("stats", "--watch", "--json", "--interval", "20ms").await(`"ready":1`)
	proxy.Refuse()
	proxy.Cut()
	p.await("redisbus: ")
	proxy.Heal()
	c.work("mail", succeed)
	r := p.await(`"done":1`).interrupt()

	require.Zero(t, r.code)
	for _, record := range records(t, r.stdout) {
		if record["done"] == 1.0 {
			require.Positive(t, record["done_per_second"])
			break
		}
	}
}

func TestRatesAndTrend(t *testing.T) {
	start := time.Now()
	h := history{}.after(queue.Stats{Ready: 70, Done: 500}, start)
	require.Zero(t, h.rates)
	h = h.after(queue.Stats{Ready: 30, Dead: 2, Done: 558, Failed: 4}, start.Add(2*time.Second))
	require.Equal(t, rates{Added: 10, Done: 29, Failed: 2}, h.rates)
	h = h.after(queue.Stats{}, start.Add(3*time.Second))
	require.Zero(t, h.rates, "a deleted queue has no negative rate")
	require.Equal(t, "█▄▁", strings.TrimSpace(sparkline(h.backlog)))
}
