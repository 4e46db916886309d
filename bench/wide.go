package main

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
)

// wideScenarios vary one thing at a time, against the libraries that users
// would otherwise pick.
func wideScenarios() (all []scenario) {
	order := ways[0].format
	add := func(name string, server deployment, m measure, l load, libraries ...library) {
		for i := range libraries[1:] {
			libraries[i+1].target = 1
		}
		all = append(all, scenario{name: "wide/" + name, server: server, metrics: rate, contenders: enter(m, l, libraries...)})
	}
	everything := func(name string, server deployment, f format, callers int) {
		add(name+"/drain", server, drain, load{format: f}, ourQueue, asynqQueue, watermillQueue)
		add(name+"/enqueue", server, fill, load{format: f, callers: callers}, ourQueue, asynqQueue, watermillQueue)
		add(name+"/publish", server, flow, load{format: f, callers: callers}, ourPubSub, goRedisPubSub, rueidisPubSub)
	}

	everything("16 B", standalone, rawBytes(16), 64)
	everything("4 KiB", standalone, rawBytes(4<<10), 64)
	everything("256 KiB", standalone, rawBytes(256<<10), 16)
	everything("4 MiB", standalone, rawBytes(4<<20), 4)
	everything("nested struct", standalone, nestedInvoice(), 64)
	everything("map of any", standalone, untypedMap(), 64)
	everything("1 ms away", distant, order, 64)
	everything("with a replica", withReplica, order, 64)
	everything("cluster", cluster, order, 64)

	for _, n := range []int{1, 1000} {
		add(fmt.Sprintf("%d handlers/drain", n), standalone, drain, load{format: order, handlers: n}, ourQueue, asynqQueue, watermillQueue)
	}
	for _, n := range []int{16, 1000} {
		add(fmt.Sprintf("%d callers/enqueue", n), standalone, fill, load{format: order, callers: n}, ourQueue, asynqQueue, watermillQueue)
		add(fmt.Sprintf("%d callers/publish", n), standalone, flow, load{format: order, callers: n}, ourPubSub, goRedisPubSub, rueidisPubSub)
	}

	var turn atomic.Int64
	mixed := func() time.Duration {
		switch n := turn.Add(1); {
		case n%500 == 0:
			return 100 * time.Millisecond
		case n%10 == 0:
			return time.Millisecond
		}
		return 0
	}
	add("1 ms handlers/drain", standalone, drain, load{format: order, work: func() { time.Sleep(time.Millisecond) }}, ourQueue, asynqQueue, watermillQueue)
	add("mixed handlers/drain", standalone, drain, load{format: order, work: func() { time.Sleep(mixed()) }}, ourQueue, asynqQueue, watermillQueue)
	add("100 ms handlers/drain", standalone, drain, load{format: order, work: func() { time.Sleep(100 * time.Millisecond) }}, ourQueue, asynqQueue, watermillQueue)
	all[len(all)-1].contenders = fixed(160, all[len(all)-1].contenders)

	add("100 listeners/publish", standalone, flow, load{format: order, callers: 64, copies: 100}, ourPubSub, goRedisPubSub, rueidisPubSub)
	add("100 queues/drain", standalone, drain, load{format: order, queues: 100}, ourQueue, asynqQueue)

	backlog := func(name string, n int) contender {
		c := fixed(n, enter(drainWatchingHeap, load{format: order}, ourQueue))[0]
		c.name += ", " + name
		return c
	}
	return append(all, scenario{name: "scale/backlog", server: standalone, metrics: []metric{{unit: "msg/s"}, {"peak heap MiB", true}},
		contenders: []contender{backlog("1 million", 1_000_000), backlog("10 million", 10_000_000)}})
}

func drainWatchingHeap(s system, l load, n int) []float64 {
	var peak uint64
	consume := s.consume
	s.consume = func(handled func()) func() {
		stopConsuming := consume(handled)
		stopWatching := every(50*time.Millisecond, func() {
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			peak = max(peak, memory.HeapInuse)
		})
		return func() { stopWatching(); stopConsuming() }
	}
	speed := drain(s, l, n)[0]
	return []float64{speed, float64(peak) / (1 << 20)}
}
