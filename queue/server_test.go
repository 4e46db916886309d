package queue_test

import (
	"context"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/backoff"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

// requireLongJobsRunOnce has two workers share a job that runs, and one that is
// delayed, for three leases.
func requireLongJobsRunOnce(t *testing.T, rdb *redis.Client) {
	t.Helper()
	q := newQueue[string](t, rdb, "q", queue.Config{})
	in, release := newInbox[string](), make(chan struct{})
	for range 2 {
		work(t, q, queue.WorkerConfig{Lease: shortLease}, in.holding(t, release))
	}
	start := time.Now()
	enqueue(t, q, "long")
	enqueue(t, q, "delayed", queue.Delay(3*shortLease))
	require.Equal(t, []string{"long", "delayed"}, in.payloads(t, 2))
	require.GreaterOrEqual(t, time.Since(start), 3*shortLease-100*time.Millisecond)
	close(release)
	awaitCounts(t, q, counts{})
	require.Empty(t, in)
}

func TestJobsThatOutlastTheLeaseRunOnce(t *testing.T) {
	_, rdb := realServer(t)
	requireLongJobsRunOnce(t, rdb)
}

// Go cannot be given a wrong clock, so these two tests show that workers send
// none, and that they work when Redis's is minutes from theirs.
func TestWorkersSendNoTimeOfTheirOwn(t *testing.T) {
	_, rdb := realServer(t, "--slowlog-log-slower-than", "0", "--slowlog-max-len", "10000")
	require.NoError(t, rdb.LPush(t.Context(), "q", 1).Err())
	q := newQueue[int](t, rdb, "q", queue.Config{MaxAttempts: 2, RateLimit: 1000})
	stop := work(t, q, serial, newInbox[int]().answering(errBusy))
	awaitCounts(t, q, counts{dead: 1})
	stop()

	scripts := 0
	for _, entry := range rdb.SlowLogGet(t.Context(), 10000).Val() {
		if strings.HasPrefix(entry.Args[0], "eval") {
			scripts++
			for _, arg := range entry.Args {
				n, _ := strconv.ParseFloat(arg, 64)
				require.Less(t, n, 1e9, "%q holds a timestamp", entry.Args)
			}
		}
	}
	require.Greater(t, scripts, 4)
}

func TestClocksMinutesApartHaveNoEffect(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-5 * time.Minute, 5 * time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			t.Parallel()
			server, rdb := redistest.Mini(t)
			server.SetTime(time.Now().Add(skew))
			var clock sync.WaitGroup
			t.Cleanup(clock.Wait)
			clock.Go(func() {
				for backoff.Sleep(t.Context(), time.Millisecond) {
					server.SetTime(time.Now().Add(skew))
				}
			})
			requireLongJobsRunOnce(t, rdb)
		})
	}
}

func TestWorkersOutlastAnOutageWithoutReapingEachOther(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string][2]func(*redistest.Server){
		"restart": {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"freeze":  {(*redistest.Server).Freeze, (*redistest.Server).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			server, rdb := realServer(t, "--appendonly", "yes", "--appendfsync", "always")
			log, logs := redistest.Logs(t)
			q := newQueue[int](t, rdb, "q", queue.Config{Logger: log})
			fill(t, q, 4)
			in, lost, release := newInbox[int](), make(chan error, 9), make(chan struct{})
			var pools []*queue.Pool
			for range 4 {
				pool, _ := run(t, queue.WorkerConfig{Concurrency: 1, Lease: 2 * shortLease}, q.Bind(func(ctx context.Context, m *redisbus.Message[int]) error {
					context.AfterFunc(ctx, func() { lost <- context.Cause(ctx) })
					return in.holding(t, release)(context.WithoutCancel(ctx), m)
				}))
				pools = append(pools, pool)
			}
			in.payloads(t, 4)

			outage[0](server)
			for range 4 {
				require.ErrorIs(t, redistest.Receive(t, lost), queue.ErrLeaseLost)
			}
			time.Sleep(shortLease) // the outage goes on until every lease has run out in Redis too
			outage[1](server)
			for _, pool := range pools {
				redistest.Eventually(t, "the worker to be back", func() bool { return pool.Health() == nil })
			}
			close(release)
			require.NoError(t, rdb.ScriptFlush(t.Context()).Err())
			enqueue(t, q, 4)
			require.Equal(t, 4, in.next(t).Payload)
			awaitCounts(t, q, counts{})
			require.Empty(t, in)
			require.Zero(t, logs.FilterMessageSnippet("dead worker").Len())
		})
	}
}

func TestWorkerOutwaitsADemotion(t *testing.T) {
	_, rdb := realServer(t)
	other := redistest.Start(t)
	q := newQueue[int](t, rdb, "q", queue.Config{})
	in := newInbox[int]()
	pool, _ := run(t, queue.WorkerConfig{Lease: time.Hour}, q.Bind(in.handle))
	awaitBlocked(t, rdb, 2)

	host, port, _ := strings.Cut(other.Addr, ":")
	require.NoError(t, rdb.Do(t.Context(), "replicaof", host, port).Err())
	redistest.Eventually(t, "the worker to be unhealthy", func() bool { return pool.Health() != nil })
	require.NoError(t, rdb.Do(t.Context(), "replicaof", "no", "one").Err())
	enqueue(t, q, 1)
	require.Equal(t, 1, in.next(t).Payload)
	require.NoError(t, pool.Health())
}

func TestFullMemoryRefusesProducersAndWorkersDrain(t *testing.T) {
	_, rdb := realServer(t)
	f, groups := newFanout[int](t, rdb, queue.Config{MaxAttempts: 2}, "a", "b")
	for _, opts := range [][]queue.Option{nil, {queue.Key("k")}, {queue.Delay(time.Millisecond)}} {
		_, err := f.PublishBatch(t.Context(), upTo(100), opts...)
		require.NoError(t, err)
	}
	require.NoError(t, rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())

	for _, opts := range [][]queue.Option{nil, {queue.Key("k")}, {queue.ID("a")}, {queue.Delay(time.Hour)}} {
		_, err := f.Publish(t.Context(), -1, opts...)
		require.ErrorContains(t, err, "maxmemory is reached")
		require.NotErrorIs(t, err, redisbus.ErrOutcomeUnknown)
	}
	for _, q := range groups {
		require.Equal(t, counts{ready: 200, scheduled: 100}, countsOf(t, q))
		stop := work(t, q, queue.WorkerConfig{}, func(_ context.Context, m *redisbus.Message[int]) error {
			if m.Payload == 7 {
				return errBusy
			}
			return nil
		})
		awaitCounts(t, q, counts{dead: 3})
		stop()
		_, err := q.Admin().DeleteAllDead(t.Context())
		require.NoError(t, err)
	}
	requireTidy(t, rdb)
}

func TestEvictionThatCanDeleteAQueueIsReported(t *testing.T) {
	_, rdb := realServer(t, "--maxmemory-policy", "allkeys-lru")
	log, logs := redistest.Logs(t)
	reports := func() int { return logs.FilterMessageSnippet("maxmemory-policy noeviction").Len() }
	producer := newQueue[int](t, rdb, "q", queue.Config{Logger: log})
	fill(t, producer, 1)
	fill(t, producer, 1)
	require.Equal(t, 1, reports())
	collect(t, newQueue[int](t, rdb, "q", queue.Config{Logger: log}), serial)
	redistest.Eventually(t, "the worker's report", func() bool { return reports() == 2 })
}

func TestWrongTypeIsAClearErrorAndHarmsNoJob(t *testing.T) {
	_, rdb := realServer(t)
	f, groups := newFanout[int](t, rdb, queue.Config{}, "a", "b", "c")
	require.NoError(t, rdb.Set(t.Context(), groups[1].Name(), "other data", 0).Err())
	_, err := f.Publish(t.Context(), 1)
	require.ErrorContains(t, err, "holds other data")
	require.Equal(t, []counts{{}, {}}, []counts{countsOf(t, groups[0]), countsOf(t, groups[2])})
	require.ErrorContains(t, groups[1].Work(redistest.Context(t), newInbox[int]().handle, serial), `queue "{paid}:b": one of its keys holds other data`)

	for _, kind := range []string{"dead", "dead-ids", "scheduled", "meta", "leases", "workers", "keys", "bell"} {
		q := newQueue[int](t, rdb, kind, queue.Config{MaxAttempts: 2})
		fill(t, q, 3, queue.Key("k"))
		require.NoError(t, rdb.Rename(t.Context(), keyOf(kind, "keys"), "saved").Err())
		require.NoError(t, rdb.Copy(t.Context(), "saved", keyOf(kind, "keys"), 0, false).Err())
		require.NoError(t, rdb.Set(t.Context(), keyOf(kind, kind), "other data", 0).Err())
		require.ErrorContains(t, q.Work(redistest.Context(t), newInbox[int]().answering(errBusy), queue.WorkerConfig{Lease: shortLease}), "holds other data", kind)

		// Once the key is repaired, every job runs or is a dead letter.
		require.NoError(t, rdb.Del(t.Context(), keyOf(kind, kind)).Err())
		if kind == "keys" {
			require.NoError(t, rdb.Rename(t.Context(), "saved", keyOf(kind, kind)).Err())
		}
		in := collect(t, q, queue.WorkerConfig{Lease: shortLease})
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			seen := map[string]bool{}
			redistest.Eventually(t, "all three jobs", func() bool {
				for _, job := range list(t, q.Admin(), queue.Dead) {
					seen[string(job.Payload)] = true
				}
				for len(in) > 0 {
					seen[strconv.Itoa(in.next(t).Payload)] = true
				}
				return len(seen) == 3
			})
		})
	}
}

// asUser returns a client with the least ACL that the manual gives, and more rules.
func asUser(t *testing.T, server *redistest.Server, rules ...string) *redis.Client {
	t.Helper()
	manual, err := os.ReadFile("../docs/guarantees.md")
	require.NoError(t, err)
	command := regexp.MustCompile("(?s)ACL SETUSER worker .*?```").Find(manual)
	var args []any
	for _, word := range append(strings.Fields(strings.Trim(string(command), "`")), rules...) {
		args = append(args, word)
	}
	require.NoError(t, server.Client().Do(t.Context(), "acl", "setuser", "worker", "reset").Err())
	require.NoError(t, server.Client().Do(t.Context(), args...).Err())
	return server.Client(func(o *redis.Options) { o.Username, o.Password = "worker", "secret" })
}

func TestTheManualsACLIsEnough(t *testing.T) {
	server, admin := realServer(t)
	server.AddReplica()
	rdb := asUser(t, server)
	f, groups := newFanout[int](t, rdb, queue.Config{MaxAttempts: 2, MaxLen: 100, MaxDead: 1, RateLimit: 1000}, "g")
	q := groups[0]
	_, err := f.PublishBatch(t.Context(), upTo(4), queue.Key("k"), queue.Delay(time.Millisecond))
	require.NoError(t, err)
	enqueue(t, q, 0, queue.ID("a"), queue.Delay(time.Hour))
	requireCancel(t, q.Cancel, "a", queue.Cancelled)
	stop := work(t, q, serial, newInbox[int]().answering(errBusy))
	awaitCounts(t, q, counts{dead: 1})
	_, err = q.Admin().Workers(t.Context())
	require.NoError(t, err)
	stop()
	require.NoError(t, q.Admin().Redrive(t.Context(), list(t, q.Admin(), queue.Dead)[0].ID))
	_, err = queue.Names(t.Context(), rdb)
	require.NoError(t, err)
	require.NoError(t, f.RemoveGroup(t.Context(), "g"))
	for _, denied := range admin.ACLLog(t.Context(), 100).Val() {
		require.Regexp(t, `^client(\|setinfo)?$`, denied.Object, "only go-redis's optional greeting may be refused")
	}
}

func TestForbiddenCommandEndsWorkAndLosesNoJob(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"-evalsha", "-rpush", "-hset", "-rpop", "-del", "-hincrby", "-hdel", "-blmove", "resetkeys"} {
		t.Run(rule, func(t *testing.T) {
			server, rdb := realServer(t)
			q := newQueue[int](t, rdb, "emails", queue.Config{})
			fill(t, q, 3)
			in := newInbox[int]()
			err := newQueue[int](t, asUser(t, server, rule), "emails", queue.Config{}).Work(redistest.Context(t), in.handle, queue.WorkerConfig{Lease: shortLease})
			require.Error(t, err)
			require.Regexp(t, `queue "emails".*(NOPERM|can't run this command|no permissions)`, err.Error())

			work(t, q, queue.WorkerConfig{Lease: shortLease}, in.handle)
			for seen := map[int]bool{}; len(seen) < 3; {
				seen[in.next(t).Payload] = true
			}
		})
	}
}

func TestRefusedSendLeavesItsKeyAndIDFree(t *testing.T) {
	server, rdb := realServer(t)
	q := newQueue[int](t, rdb, "emails", queue.Config{})
	rules := []string{"-lpush", "-hset", "-set", "-hexists"}
	for _, rule := range rules {
		_, err := newQueue[int](t, asUser(t, server, rule), "emails", queue.Config{}).Enqueue(t.Context(), 0, queue.ID(rule), queue.Key(rule))
		require.Error(t, err)
		enqueue(t, q, 1, queue.ID(rule), queue.Key(rule))
	}
	in := collect(t, q, serial)
	var ran []string
	for range rules {
		ran = append(ran, in.until(t, func(m *redisbus.Message[int]) bool { return m.Payload == 1 }).ID)
	}
	require.ElementsMatch(t, rules, ran)
}

func TestOwnConnectionsUseTheCallersSettings(t *testing.T) {
	t.Parallel()
	server, tlsConfig := redistest.StartTLS(t)
	require.NoError(t, server.Client().Do(t.Context(), "acl", "setuser", "app", "on", ">secret", "~*", "+@all").Err())
	for protocol := 2; protocol <= 3; protocol++ {
		rdb := server.Client(func(o *redis.Options) {
			o.TLSConfig, o.DB, o.Protocol = tlsConfig, protocol, protocol
			o.CredentialsProvider = func() (string, string) { return "app", "secret" }
		})
		q := newQueue[int](t, rdb, "q", queue.Config{})
		in := collect(t, q, queue.WorkerConfig{Lease: time.Hour})
		awaitBlocked(t, rdb, 2*(protocol-1))
		enqueue(t, q, protocol)
		require.Equal(t, protocol, in.next(t).Payload)
		require.Regexp(t, "db="+strconv.Itoa(protocol)+" .*cmd=brpop user=app", rdb.ClientList(t.Context()).Val())
	}
}
