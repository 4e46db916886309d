package main

import (
	"runtime"
	"sync"
	"time"
)

func coreScenarios() (all []scenario) {
	for i, way := range ways {
		add := func(name string, metrics []metric, m measure, l load, libraries ...library) {
			l.format = way.format
			contenders := enter(m, l, libraries...)
			for c := range contenders {
				if i > 0 {
					contenders[c].target = 0
				}
			}
			all = append(all, scenario{name: "core/" + name + "/" + way.name, server: standalone, metrics: metrics, contenders: contenders, charted: i == 0 && l.callers != 1})
		}
		add("drain a backlog, 16 handlers", rate, drain, load{},
			ourQueue, asynqQueue.beat(15), watermillQueue.beat(15), goRedisList.beat(7), rueidisStream.beat(2))
		add("enqueue, 64 callers", rate, fill, load{callers: 64},
			ourQueue, asynqQueue.beat(5), watermillQueue, goRedisList.beat(2.5), rueidisList.beat(2))
		add("fan-out to 3 groups, 64 callers", rate, flow, load{callers: 64, copies: 3}, ourFanout, watermillQueue.beat(8))
		add("publish to handler, 64 callers", rate, flow, load{callers: 64},
			ourPubSub, goRedisPubSub.beat(4), rueidisPubSub.beat(2), autoPipelinePubSub.beat(1.25))
		add("publish to handler, batches of 500", rate, flow, load{}, ourPubSub, goRedisPubSub.beat(2), rueidisPubSub.beat(2))
		add("publish, 1 caller", rateAndP99, oneByOne(flow, true), load{callers: 1}, ourPubSub, goRedisPubSub.beat(0.9))
		add("enqueue, 1 caller", rateAndP99, oneByOne(fill, true), load{callers: 1}, ourQueue, goRedisList.beat(0.75), asynqQueue)
	}

	l := load{format: ways[0].format, callers: 1}
	raw := load{format: rawBytes(170)}
	allocations := []metric{{"allocs to send", true}, {"allocs to handle", true}}
	return append(all,
		scenario{name: "core/publish, 1 caller, context.Background", server: standalone, metrics: rateAndP99,
			contenders: enter(oneByOne(flow, false), l, ourPubSub, goRedisPubSub.beat(0.9))},
		scenario{name: "core/enqueue, 1 caller, context.Background", server: standalone, metrics: rateAndP99,
			contenders: enter(oneByOne(fill, false), l, ourQueue, goRedisList.beat(0.75))},
		scenario{name: "core/an idle worker picks up a job", server: standalone, metrics: latency,
			contenders: fixed(300, enter(pickUp, l, ourQueue, asynqQueue, watermillQueue, goRedisList))},
		scenario{name: "core/idle cost", server: standalone, metrics: []metric{{"commands/s", true}},
			contenders: []contender{idleCost(ourQueue, 1000), idleCost(asynqQueue, 1000)}},
		scenario{name: "core/a trickle of 200 jobs a second", server: standalone, metrics: []metric{{"commands/job", true}},
			contenders: []contender{trickle("1 idle worker", 1, 16), trickle("50 idle workers", 50, 16), trickle("1 of concurrency 1", 1, 1), trickle("50 of concurrency 1", 50, 1)}},
		scenario{name: "core/allocations, queue", server: standalone, metrics: allocations,
			contenders: fixed(100_000, enter(queueAllocations, raw, ourQueue, goRedisList))},
		scenario{name: "core/allocations, pub-sub", server: standalone, metrics: allocations,
			contenders: []contender{pubSubAllocations(ourPubSub, raw), pubSubAllocations(goRedisPubSub, raw)}},
	)
}

func idleCost(lib library, handlers int) contender {
	const period = 10 * time.Second
	return contender{name: lib.name, run: func(e *env, _ int) []float64 {
		defer lib.open(e, load{format: rawBytes(1), handlers: handlers}.withDefaults()).consume(func() {})()
		time.Sleep(500 * time.Millisecond)
		return []float64{e.commandsDuring(func() { time.Sleep(period) }) / period.Seconds()}
	}}
}

// trickle counts every command, the producer's and the heartbeats too.
func trickle(name string, workers, handlers int) contender {
	const jobs = 700
	return contender{name: ourName + ", " + name, run: func(e *env, _ int) []float64 {
		l := load{format: rawBytes(170), handlers: handlers}.withDefaults()
		s := ourQueue.open(e, l)
		var handled sync.WaitGroup
		for range workers {
			defer s.consume(handled.Done)()
		}
		send := func(n int) {
			for range n {
				time.Sleep(5 * time.Millisecond)
				handled.Add(1)
				check(s.send(ctx))
			}
			handled.Wait()
		}
		send(50)
		return []float64{e.commandsDuring(func() { send(jobs) }) / jobs}
	}}
}

func allocationsEach(n int, fn func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(n)
}

func queueAllocations(s system, l load, n int) []float64 {
	l.callers = 64
	sending := allocationsEach(n, func() { s.produce(l, n) })
	c := expect(l, n)
	return []float64{sending, allocationsEach(n, func() {
		stop := s.consume(c.handled)
		c.wait()
		c.finish(s, stop)
	})}
}

// pubSubAllocations sends with no listener, and then again with one.
func pubSubAllocations(lib library, l load) contender {
	const n = 100_000
	l.callers = 64
	l = l.withDefaults()
	return contender{name: lib.name, run: func(e *env, _ int) []float64 {
		s := lib.open(e, l)
		sending := allocationsEach(n, func() { s.produce(l, n) })
		return []float64{sending, allocationsEach(n, func() { flow(s, l, n) }) - sending}
	}}
}
