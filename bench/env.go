package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/redisbus/redisbus/internal/redistest"
)

// env is the servers of one scenario, and the clients of one run.
type env struct {
	cleanups
	addrs   []string // what contenders dial
	masters []*redis.Client
	channel string // new for each run, since a Cluster may still be spreading the last one's messages
	perRun  cleanups
}

// deployment starts a scenario's servers.
type deployment func() *env

// The output limit is lifted because peers that fall behind would be cut off.
var serverArgs = []string{"--client-output-buffer-limit", "pubsub 0 0 0", "--notify-keyspace-events", ""}

func startServer() (*env, *redistest.Server) {
	e := &env{}
	server := redistest.Start(e, serverArgs...)
	e.addrs, e.masters = []string{server.Addr}, []*redis.Client{server.Client(patient)}
	return e, server
}

func patient(o *redis.Options) { o.ReadTimeout = time.Minute }

func standalone() *env {
	e, _ := startServer()
	return e
}

func withReplica() *env {
	e, server := startServer()
	server.AddReplica()
	return e
}

// distant adds 1 ms or more to every round trip.
func distant() *env {
	e, server := startServer()
	proxy := redistest.NewProxy(e, server.Addr)
	proxy.SetDelay(500 * time.Microsecond)
	e.addrs = []string{proxy.Addr}
	return e
}

func cluster() *env {
	e := &env{}
	c := redistest.StartCluster(e, 3, 0, serverArgs...)
	e.addrs = c.Addrs()
	for _, master := range c.Masters() {
		e.masters = append(e.masters, master.Client(patient))
	}
	return e
}

// run runs a contender on empty servers.
func (e *env) run(c contender, n int) []float64 {
	defer e.perRun.close()
	for _, master := range e.masters {
		check(master.FlushAll(ctx).Err())
	}
	e.channel = rand.Text()[:6]
	runtime.GC()
	return c.run(e, n)
}

var ctx = context.Background()

// client returns a go-redis client with a pool large enough for any peer.
func (e *env) client() redis.UniversalClient {
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: e.addrs, PoolSize: 1100, ReadTimeout: time.Minute})
	e.perRun.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func (e *env) rueidis() rueidis.Client {
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: e.addrs, DisableCache: true}))
	e.perRun.Cleanup(client.Close)
	return client
}

func (e *env) info(section, field string) float64 {
	for _, fields := range must(e.masters[0].InfoMap(ctx, section).Result()) {
		if value, ok := fields[field]; ok {
			return must(strconv.ParseFloat(value, 64))
		}
	}
	panic("INFO has no " + field)
}

func (e *env) version() string {
	return e.masters[0].InfoMap(ctx, "server").Item("Server", "redis_version")
}

// commandsDuring counts the commands that Redis runs, those in scripts included.
func (e *env) commandsDuring(fn func()) float64 {
	before := e.info("stats", "total_commands_processed")
	fn()
	return e.info("stats", "total_commands_processed") - before - 1
}

func (e *env) printCommandStats() {
	stats := e.masters[0].InfoMap(ctx, "commandstats").Val()["Commandstats"]
	for _, name := range slices.Sorted(maps.Keys(stats)) {
		fmt.Println(name, stats[name])
	}
}

// cleanups stands in for a test, for the package that starts servers.
type cleanups []func()

func (c *cleanups) Cleanup(fn func())                 { *c = append(*c, fn) }
func (c *cleanups) Helper()                           {}
func (c *cleanups) Logf(string, ...any)               {}
func (c *cleanups) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (c *cleanups) Skipf(format string, args ...any)  { log.Panicf(format, args...) }

func (c *cleanups) TempDir() string {
	dir := must(os.MkdirTemp("", "redisbus-bench"))
	c.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (c *cleanups) close() {
	for _, fn := range slices.Backward(*c) {
		fn()
	}
	*c = nil
}
