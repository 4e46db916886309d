package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/queue"
)

// with is our queue under another name, on a changed load.
func with(name string, change func(*load)) library {
	return library{name: ourName + ", " + name, open: func(e *env, l load) system {
		change(&l)
		return ourQueue.open(e, l)
	}}
}

func withOption(name string, option func(n int) queue.Option) library {
	return with(name, func(l *load) { l.options = func(n int) []queue.Option { return []queue.Option{option(n)} } })
}

func featureScenarios() []scenario {
	l := load{format: ways[0].format}
	delayed := withOption("delayed", func(int) queue.Option { return queue.Delay(time.Millisecond) })
	unique := withOption("with IDs", func(n int) queue.Option { return queue.ID(strconv.Itoa(n)) })
	keyed := withOption("10,000 keys", func(n int) queue.Option { return queue.Key(strconv.Itoa(n % 10_000)) })
	limited := with("rate limit not reached", func(l *load) { l.config.RateLimit = 1e7 })
	bounded := with("MaxLen", func(l *load) { l.config.MaxLen = 1 << 30 })
	popped := with("at most once", func(l *load) { l.config.AtMostOnce = true })
	callers := l
	callers.callers = 64

	all := []scenario{
		{name: "feature/enqueue, 64 callers", server: standalone, metrics: rate, contenders: enter(fill, callers, ourQueue, delayed, unique, keyed, bounded, asynqQueue)},
		{name: "feature/drain", server: standalone, metrics: rate, contenders: enter(drain, l, ourQueue, limited, popped)},
	}
	for _, lib := range []library{delayed, unique, keyed} {
		all = append(all, scenario{name: "feature/drain, " + lib.name[len(ourName)+2:], server: standalone, metrics: rate, contenders: enter(drain, l, lib, asynqQueue.beat(4))})
	}
	return append(append(all, observingScenarios()...),
		scenario{name: "feature/Redis memory", server: standalone, metrics: []metric{{"bytes/job", true}},
			contenders: []contender{memoryOf(ourQueue), memoryOf(asynqQueue.beat(2)), memoryOf(delayed), memoryOf(unique), memoryOf(keyed)}},
		scenario{name: "feature/lateness of a delayed job", server: standalone, metrics: latency, contenders: []contender{{name: ourName, run: lateness}}},
		scenario{name: "feature/Fetch and Done", server: standalone, metrics: rate, contenders: []contender{{name: ourName, run: fetching, limit: 100_000}}},
		scenario{name: "feature/16 jobs of 1 s on 2 workers of 4", server: standalone, metrics: []metric{{"seconds", true}}, contenders: []contender{{name: ourName, run: sharing}}},
		scenario{name: "scale/a million jobs in each state", server: standalone,
			metrics: []metric{{"µs, slowest command", true}, {"over 10 ms", true}, {unit: "scripts in all"}, {unit: "redriven/s"}, {unit: "purged/s"}}, contenders: []contender{{name: ourName, run: atScale}}},
	)
}

func memoryOf(lib library) contender {
	const n = 200_000
	return contender{name: lib.name, target: lib.target, run: func(e *env, _ int) []float64 {
		l := load{format: ways[0].format}.withDefaults()
		clients, before := e.info("clients", "connected_clients"), e.info("memory", "used_memory")
		s := lib.open(e, l)
		s.produce(l, n)
		e.perRun.close() // connections have buffers
		until("the connections to close", func() bool { return e.info("clients", "connected_clients") <= clients })
		return []float64{(e.info("memory", "used_memory") - before) / n}
	}}
}

// lateness sends each job from another client, due sooner than all others.
func lateness(e *env, _ int) []float64 {
	producer, worker := must(queue.New[time.Time](e.client(), "jobs", queue.Config{})), must(queue.New[time.Time](e.client(), "jobs", queue.Config{}))
	must(producer.Enqueue(ctx, time.Now(), queue.Delay(time.Hour)))
	late := make(chan time.Duration)
	defer background(1, func(ctx context.Context, _ int) {
		check(worker.Work(ctx, func(_ context.Context, m *redisbus.Message[time.Time]) error {
			late <- time.Since(m.Payload)
			return nil
		}, queue.WorkerConfig{}))
	})()
	took := make([]time.Duration, 100)
	for i := range took {
		must(producer.Enqueue(ctx, time.Now().Add(20*time.Millisecond), queue.Delay(20*time.Millisecond)))
		if took[i] = <-late; took[i] < 0 {
			panic("a job was early")
		}
	}
	return percentiles(took)
}

func fetching(e *env, n int) []float64 {
	q := must(queue.New[order](e.client(), "jobs", queue.Config{}))
	must(q.EnqueueBatch(ctx, make([]order, n)))
	return []float64{perSecond(n, func() {
		for range n {
			check(must(q.Fetch(ctx)).Done(ctx, nil))
		}
	})}
}

func sharing(e *env, _ int) []float64 {
	l := load{format: ways[0].format, handlers: 4, work: func() { time.Sleep(time.Second) }}.withDefaults()
	s, c := ourQueue.open(e, l), expect(l, 16)
	defer s.consume(c.handled)()
	defer s.consume(c.handled)()
	return []float64{1 / perSecond(1, func() { s.produce(l, 16); c.wait() })}
}

// atScale puts a million jobs in each state, uses every operation on them, and
// asks Redis for its slowest command.
func atScale(e *env, _ int) []float64 {
	const million = 1_000_000
	server := e.masters[0]
	check(server.ConfigSet(ctx, "slowlog-log-slower-than", "1000").Err())
	check(server.ConfigSet(ctx, "slowlog-max-len", "1000000").Err())
	check(server.SlowLogReset(ctx).Err())

	q := must(queue.New[order](e.client(), "jobs", queue.Config{Logger: zap.NewNop()}))
	admin := q.Admin()
	send := func(options func(n int) []queue.Option) {
		jobs := make([]queue.Job[order], million)
		for i := range jobs {
			jobs[i] = queue.Job[order]{Payload: orderAs(standardJSON).value, Options: options(i)}
		}
		must(q.EnqueueJobs(ctx, jobs))
	}
	work := func(workers, concurrency int, h redisbus.Handler[order]) (stop func()) {
		return background(workers, func(ctx context.Context, _ int) {
			check(q.Work(ctx, h, queue.WorkerConfig{Concurrency: concurrency, Grace: time.Millisecond, Lease: time.Minute}))
		})
	}

	send(func(n int) []queue.Option { return []queue.Option{queue.ID(fmt.Sprint("dead", n))} })
	stop := work(1, 16, func(context.Context, *redisbus.Message[order]) error { return queue.Permanent(errors.New("no")) })
	until("the dead letters", func() bool { return must(q.Stats(ctx)).Dead == million })
	stop()

	send(func(int) []queue.Option { return nil })
	var held atomic.Int64
	stop = work(100, million/100, func(ctx context.Context, _ *redisbus.Message[order]) error {
		held.Add(1)
		<-ctx.Done()
		return ctx.Err()
	})
	until("the active jobs", func() bool { return held.Load() == million })
	send(func(int) []queue.Option { return []queue.Option{queue.Delay(time.Hour), queue.Key("late")} })
	send(func(int) []queue.Option { return nil })
	send(func(n int) []queue.Option { return []queue.Option{queue.Key(strconv.Itoa(n % 10_000))} })

	must(q.Cancel(ctx, must(q.Enqueue(ctx, order{}, queue.Delay(time.Minute)))))
	must(admin.DeadLetter(ctx, "dead500000"))
	must(admin.Workers(ctx))
	for _, state := range []queue.State{queue.Ready, queue.Scheduled, queue.Dead} {
		for _, next, err := admin.Jobs(ctx, state, "", 250); must(next, err) != ""; {
			_, next, err = admin.Jobs(ctx, state, next, 250)
		}
	}
	stop()
	redriven := perSecond(million, func() { must(admin.RedriveAll(ctx)) })
	purged := perSecond(5*million, func() { check(admin.Delete(ctx)) })

	var slowest, over float64
	for _, entry := range must(server.SlowLogGet(ctx, -1).Result()) {
		if slowest = max(slowest, float64(entry.Duration.Microseconds())); entry.Duration >= 10*time.Millisecond && entry.Args[0] == "evalsha" {
			over++
			if *profile != "" {
				fmt.Printf("%v %.12q\n", entry.Duration, entry.Args[:min(len(entry.Args), 15)])
			}
		}
	}
	var scripts float64
	must(fmt.Sscanf(server.InfoMap(ctx, "commandstats").Item("Commandstats", "cmdstat_evalsha"), "calls=%g", &scripts))
	return []float64{slowest, over, scripts, redriven, purged}
}
