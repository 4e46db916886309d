package main

import (
	"cmp"
	"context"
	"log"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/queue"
)

// batchSize is how many messages a contender sends at once, where it can.
const batchSize = 500

// load is the shape of the work.
type load struct {
	format
	callers  int // that send one message at a time; with none, one caller sends batches
	handlers int
	copies   int    // groups or listeners
	queues   int    // that the jobs are spread over
	work     func() // what a handler does besides decoding

	options    func(n int) []queue.Option
	config     queue.Config
	middleware []redisbus.Middleware // around handlers
}

func (l load) withDefaults() load {
	l.handlers, l.copies, l.queues = cmp.Or(l.handlers, 16), cmp.Or(l.copies, 1), cmp.Or(l.queues, 1)
	return l
}

// system is a library, set up for a load.
type system struct {
	send      func(context.Context) error
	sendBatch func(n int) // nil if the library has no batches
	// consume returns once messages would be received, and calls handled for each.
	consume func(handled func()) (stop func())
	// stored counts the messages that wait or are unacknowledged.
	stored func() int64
}

// library names a way to set a system up.
type library struct {
	name   string
	open   func(*env, load) system
	target float64
}

func (lib library) beat(by float64) library {
	lib.target = by
	return lib
}

// measure is a way to time a system on n messages.
type measure func(s system, l load, n int) []float64

var (
	rate       = []metric{{unit: "msg/s"}}
	rateAndP99 = []metric{{unit: "msg/s"}, {"p99 µs", true}}
	latency    = []metric{{"median µs", true}, {"p99 µs", true}}
)

// enter makes contenders of libraries. A run holds at most about 512 MiB.
func enter(m measure, l load, libraries ...library) (contenders []contender) {
	l = l.withDefaults()
	for _, lib := range libraries {
		contenders = append(contenders, contender{
			name: lib.name, target: lib.target, limit: min(512<<20/(l.size()+100)/l.copies, 1_000_000),
			run: func(e *env, n int) []float64 { return m(lib.open(e, l), l, n) },
		})
	}
	return contenders
}

// fixed makes contenders run on n messages, whatever time that takes.
func fixed(n int, contenders []contender) []contender {
	for i, c := range contenders {
		contenders[i].limit, contenders[i].run = 0, func(e *env, _ int) []float64 { return c.run(e, n) }
	}
	return contenders
}

func perSecond(n int, fn func()) float64 {
	start := time.Now()
	fn()
	return float64(n) / time.Since(start).Seconds()
}

// produce sends n messages. Each caller has a context that can end, as a
// request has.
func (s system) produce(l load, n int) {
	if l.callers == 0 && s.sendBatch != nil {
		step := min(batchSize, max(4<<20/l.size(), 1))
		for ; n > 0; n -= step {
			s.sendBatch(min(n, step))
		}
		return
	}
	var (
		callers sync.WaitGroup
		sent    atomic.Int64
	)
	for range cmp.Or(l.callers, 64) {
		callers.Go(func() {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for sent.Add(1) <= int64(n) {
				check(s.send(ctx))
			}
		})
	}
	callers.Wait()
}

// counter waits for a number of messages to be handled.
type counter struct {
	work      func()
	want      int64
	got       atomic.Int64
	completed chan struct{}
}

func expect(l load, n int) *counter {
	return &counter{work: l.work, want: int64(n * l.copies), completed: make(chan struct{})}
}

func (c *counter) handled() {
	if c.work != nil {
		c.work()
	}
	if c.got.Add(1) == c.want {
		close(c.completed)
	}
}

func (c *counter) wait() {
	for before := int64(-1); c.got.Load() > before; {
		before = c.got.Load()
		select {
		case <-c.completed:
			return
		case <-time.After(20 * time.Second):
		}
	}
	log.Panicf("only %d of %d messages arrived", c.got.Load(), c.want)
}

// finish checks that every message was acknowledged, and came once.
func (c *counter) finish(s system, stop func()) {
	if s.stored != nil {
		until("the acknowledgements", func() bool { return s.stored() == 0 })
	}
	stop()
	if got := c.got.Load(); got != c.want {
		log.Panicf("%d messages arrived, not %d", got, c.want)
	}
}

func until(what string, cond func() bool) {
	for start := time.Now(); !cond(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			log.Panicf("gave up waiting for %s", what)
		}
	}
}

// drain times a backlog from the consumer's start to the last handler's end.
func drain(s system, l load, n int) []float64 {
	s.produce(l, n)
	c := expect(l, n)
	var stop func()
	speed := perSecond(n, func() {
		stop = s.consume(c.handled)
		c.wait()
	})
	c.finish(s, stop)
	return []float64{speed}
}

// fill times sending while nothing consumes.
func fill(s system, l load, n int) []float64 {
	speed := perSecond(n, func() { s.produce(l, n) })
	if got := s.stored(); got != int64(n*l.copies) {
		log.Panicf("%d jobs are stored, not %d", got, n*l.copies)
	}
	return []float64{speed}
}

// flow times from the first send to the last handler's end.
func flow(s system, l load, n int) []float64 {
	c := expect(l, n)
	stop := s.consume(c.handled)
	speed := perSecond(n, func() {
		s.produce(l, n)
		c.wait()
	})
	c.finish(s, stop)
	return []float64{speed}
}

// oneByOne adds the 99th percentile of a lone caller's sends to a measure.
// Its context can end only if cancellable.
func oneByOne(m measure, cancellable bool) measure {
	return func(s system, l load, n int) []float64 {
		took, send := make([]time.Duration, 0, n), s.send
		s.send = func(callerCtx context.Context) error {
			if !cancellable {
				callerCtx = ctx
			}
			start := time.Now()
			err := send(callerCtx)
			took = append(took, time.Since(start))
			return err
		}
		speed := m(s, l, n)[0]
		return []float64{speed, percentiles(took)[1]}
	}
}

// pickUp times from the start of a send to an idle consumer's handler.
func pickUp(s system, _ load, n int) []float64 {
	arrived := make(chan time.Time, 1)
	defer s.consume(func() { arrived <- time.Now() })()
	var took []time.Duration
	for begun := time.Now(); len(took) < n && time.Since(begun) < 4*time.Second; {
		time.Sleep(3 * time.Millisecond)
		start := time.Now()
		check(s.send(ctx))
		took = append(took, (<-arrived).Sub(start))
	}
	return percentiles(took)
}

// percentiles returns the median and the 99th, in microseconds.
func percentiles(took []time.Duration) []float64 {
	slices.Sort(took)
	at := func(percent int) float64 { return float64(took[len(took)*percent/100]) / float64(time.Microsecond) }
	return []float64{at(50), at(99)}
}

// background runs fn on n goroutines until stop is called.
func background(n int, fn func(ctx context.Context, i int)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { fn(ctx, i) })
	}
	return func() {
		cancel()
		group.Wait()
	}
}

func every(interval time.Duration, fn func()) (stop func()) {
	return background(1, func(ctx context.Context, _ int) {
		for ; ctx.Err() == nil; time.Sleep(interval) {
			fn()
		}
	})
}
