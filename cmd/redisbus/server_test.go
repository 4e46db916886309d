package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestTheFlagBeatsTheEnvironment(t *testing.T) {
	c := onServer(t)
	c.withURL("nonsense").ok("enqueue", "mail", "a", "--url", c.url+"?protocol=2")
	require.Equal(t, []string{"a"}, c.ready("mail"))
}

func TestTLSWithAClientCertificate(t *testing.T) {
	t.Parallel()
	server, _ := redistest.StartTLS(t)
	c, ca := cli{t, "rediss://" + server.Addr, server.Client()}, server.CertFile()
	c.fails(exitUnreachable, "certificate", "stats")
	c.ok("enqueue", "mail", "a", "--tls-ca", ca)
	require.Equal(t, []string{"a"}, c.ready("mail"))

	require.NoError(t, c.rdb.ConfigSet(t.Context(), "tls-auth-clients", "yes").Err())
	c.fails(exitUnreachable, "cannot connect", "stats", "--tls-ca", ca)
	c.ok("stats", "--tls-ca", ca, "--tls-cert", ca, "--tls-key", filepath.Join(filepath.Dir(ca), "key.pem"))
	c.withURL("redis://"+server.Addr).fails(exitUsage, "need a rediss URL", "stats", "--tls-ca", ca)
}

func TestOneNodeOfAClusterIsEnough(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	c := cli{t, "redis://" + cluster.Addrs()[0], cluster.Client()}
	for _, name := range []string{"a", "b", "c"} { // one on each master
		c.ok("enqueue", name, "job")
	}
	require.Equal(t, []any{1.0, 1.0, 1.0}, column(t, c.ok("stats", "--json"), "ready"))
	require.Len(t, records(t, c.withURL(c.url+"?addr="+cluster.Addrs()[1]).ok("stats", "--json")), 3)

	var examined []string
	for _, f := range c.doctor().findings["acl"] {
		require.Equal(t, healthy, f.Verdict, f)
		examined = append(examined, f.Subject)
	}
	require.ElementsMatch(t, cluster.Addrs(), examined)
}

func TestAPasswordIsNeverPrinted(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	require.NoError(t, server.Client().ConfigSet(t.Context(), "requirepass", "s3cret/").Err())
	c := cli{t, "redis://:s3cret%2F@" + server.Addr, server.Client(func(o *redis.Options) { o.Password = "s3cret/" })}
	c.ok("stats")

	results := []result{
		c.run("--help"),
		c.run("doctor"),
		c.fails(exitUsage, "unknown command", c.url, "stats"),
		c.fails(exitNotFound, "no queue", "stats", c.url),
		c.fails(exitUsage, "unknown command", "doctor", "redis://h?password=s3cret"),
		c.withURL("redis://:s3cret@"+server.Addr).fails(exitUnreachable, "password is missing or wrong", "stats"),
		c.withURL("redis://"+server.Addr).fails(exitUnreachable, "password is missing or wrong", "stats"),
	}
	for _, userinfo := range []string{":s3cret/x", ":1/s3cret", ":1?s3cret", ":1#s3cret", ":x@s3cret/y", ":s3cret%", ":s3cret x"} {
		results = append(results, c.withURL("redis://"+userinfo+"@"+server.Addr).fails(exitUsage, "percent-encoded", "stats"))
	}
	server.Stop()
	results = append(results, c.fails(exitUnreachable, "cannot connect to "+server.Addr, "stats"))
	for _, r := range results {
		require.NotContains(t, r.stdout+r.stderr, "s3cret")
	}
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	c := onServer(t)
	for line, complaint := range map[string]string{
		"frobnicate":                     "unknown command",
		"dead":                           "needs one of",
		"dead lsit q":                    "unknown command",
		"pause":                          "accepts 1 arg",
		"stats -w --interval 0":          "must be positive",
		"jobs q --limit -1":              "invalid argument",
		"dead redrive q":                 "either IDs or --all",
		"dead delete q id --all":         "either IDs or --all",
		"enqueue q a --file f":           "not both",
		"enqueue q --id x":               "names one job",
		"enqueue q a -H nonsense":        "name=value",
		"enqueue q a --plain --delay 1s": "none of the others can be",
	} {
		c.fails(exitUsage, complaint, strings.Fields(line)...)
	}
}

func TestTheShellCompletesQueueNames(t *testing.T) {
	c := onServer(t)
	for _, name := range []string{"mail", "maps", "other", "ma" + hostile, "ma$(date)"} {
		c.enqueue(name, "job")
	}
	require.Equal(t, "mail\nmaps\n:4\n", c.ok("__complete", "dead", "list", "ma"))
	require.Contains(t, c.ok("completion", "bash"), "__start_redisbus")
}
