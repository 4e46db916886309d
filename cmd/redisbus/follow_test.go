package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestPublishAndSubscribe(t *testing.T) {
	c := onServer(t)
	text := c.start("subscribe", "news", "sport").await("Listening")
	asJSON := c.start("subscribe", "--pattern", "n*", "--json", "--count", "3").await("Listening")

	require.Equal(t, "Published to 2 receivers.\n", c.ok("publish", "news", hostile, "-H", "a=b"))
	require.Equal(t, result{stdout: "3 messages sent.\n"}, c.pipe("\uFEFFone\r\n\r\ntwo\r\nthree", "publish", "news"))

	r := asJSON.wait()
	require.Zero(t, r.code)
	requireHarmless(t, r.stdout)
	require.Equal(t, []any{hostile, "one", "two"}, column(t, r.stdout, "payload"))
	require.Subset(t, records(t, r.stdout)[0], map[string]any{"channel": "news", "pattern": "n*", "headers": map[string]any{"a": "b"}})

	r = text.await("news  three\n").interrupt()
	require.Zero(t, r.code)
	requireHarmless(t, r.stdout)
}

func TestShardChannels(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	c := cli{t: t, url: "redis://" + server.Addr}
	if !server.AtLeast(7, 0) {
		c.fails(exitFailed, "7.0", "subscribe", "--sharded", "news")
		return
	}
	p := c.start("subscribe", "--sharded", "news", "-n", "1").await("Listening")
	require.JSONEq(t, `{"receivers":1}`, c.ok("publish", "--sharded", "news", "hello", "--json"))
	require.Contains(t, p.wait().stdout, "news  hello")
}

func TestASubscriberTellsOfAnOutage(t *testing.T) {
	c := onServer(t)
	proxy := redistest.NewProxy(t, strings.TrimPrefix(c.url, "redis://"))
	p := c.withURL("redis://"+proxy.Addr).start("subscribe", "news", "-n", "1").await("Listening")
	proxy.Refuse()
	proxy.Cut()
	p.await("not listening")
	proxy.Heal()
	p.await("may have been missed")
	c.ok("publish", "news", "back")
	require.Contains(t, p.wait().stdout, "back")
}

func TestWatchFollowsKeys(t *testing.T) {
	c := onServer(t)
	c.fails(exitFailed, "pass --enable", "watch")
	p := c.start("watch", "user:*", "--event", "set,del", "--enable", "--json", "-n", "2").await("Listening")
	require.NoError(t, c.rdb.MSet(t.Context(), "other", 1, "user:"+hostile, 1).Err())
	require.NoError(t, c.rdb.Incr(t.Context(), "user:2").Err())
	require.NoError(t, c.rdb.Del(t.Context(), "user:2").Err())

	r := p.wait()
	require.Zero(t, r.code)
	requireHarmless(t, r.stdout)
	require.Equal(t, []any{"set", "del"}, column(t, r.stdout, "type"))
	require.Equal(t, []any{"user:" + hostile, "user:2"}, column(t, r.stdout, "key"))
}

func TestSentinelFollowsAFailover(t *testing.T) {
	t.Parallel()
	deployment := redistest.StartSentinel(t, 1)
	c := cli{t, "redis://" + deployment.Addrs()[0], deployment.Client()}
	c.fails(exitUsage, "add ?master_name=NAME", "stats")
	c.url += "?master_name=" + deployment.MasterName + "&addr=" + deployment.Addrs()[1]
	c.ok("enqueue", "mail", "job")

	p, old := c.start("sentinel").await("Listening"), deployment.Master()
	promoted := deployment.Failover()
	require.Zero(t, p.await("+switch-master  "+deployment.MasterName+" from "+old.Addr+" to "+promoted.Addr).interrupt().code)
	require.Equal(t, []any{1.0}, column(t, c.ok("stats", "--json"), "ready"))
}
