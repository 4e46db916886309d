// Bench measures redisbus beside its peers, on Redis servers that it starts.
// Contenders take turns, round after round, and every run checks that each
// message arrived. It prints medians, their spread, and ratios.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

var (
	selected = flag.String("run", "^core/", "a regexp of the scenarios to run; the groups are core, feature, lock, wide and scale")
	only     = flag.String("only", "", "a regexp of the contenders to run")
	rounds   = flag.Int("rounds", 5, "runs of each contender")
	duration = flag.Duration("time", 400*time.Millisecond, "about how long a throughput run takes")
	chart    = flag.String("chart", "", "write an SVG chart of the results to this file")
	profile  = flag.String("profile", "", "write a CPU profile to this file, and print Redis's command statistics")
)

// scenario is one piece of work, and those who compete at it.
type scenario struct {
	name       string
	server     deployment
	metrics    []metric
	contenders []contender // ours first
	charted    bool
	paired     bool // a ratio is the median of the rounds' ratios, which cancels the machine's drift
}

type metric struct {
	unit          string
	lowerIsBetter bool
}

// contender returns a value for each metric. A run that scales handles n messages.
type contender struct {
	name   string
	run    func(e *env, n int) []float64
	limit  int     // the largest n, or 0 if the run does not scale
	target float64 // the ratio to reach on the first metric, or 0
}

func main() {
	flag.Parse()
	logging.Disable()
	if *profile != "" {
		file := must(os.Create(*profile))
		defer file.Close()
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	pattern, names := must(regexp.Compile(*selected)), must(regexp.Compile(*only))

	var results []result
	for _, s := range slices.Concat(coreScenarios(), featureScenarios(), lockScenarios(), wideScenarios()) {
		s.contenders = slices.DeleteFunc(s.contenders, func(c contender) bool { return !names.MatchString(c.name) })
		if pattern.MatchString(s.name) && len(s.contenders) > 0 {
			results = append(results, s.compete(len(results) == 0))
			results[len(results)-1].print(os.Stdout)
		}
	}
	if len(results) == 0 {
		log.Panicf("no scenario matches %q", *selected)
	}
	if *chart != "" {
		check(writeChart(*chart, results))
	}
}

func (s scenario) compete(introduce bool) result {
	e := s.server()
	defer e.close()
	if introduce {
		fmt.Printf("%s, %d cores, Redis %s, median of %d rounds\n", runtime.Version(), runtime.NumCPU(), e.version(), *rounds)
	}

	sizes := make([]int, len(s.contenders))
	for i, c := range s.contenders {
		sizes[i] = c.calibrate(e)
	}
	r := result{scenario: s, samples: make([][][]float64, len(s.contenders))}
	for range *rounds {
		for i, c := range s.contenders {
			r.samples[i] = append(r.samples[i], e.run(c, sizes[i]))
		}
	}
	if *profile != "" {
		e.printCommandStats()
	}
	return r
}

// calibrate warms a contender up, and returns how many messages it handles in
// about the duration of a run.
func (c contender) calibrate(e *env) int {
	if c.limit == 0 {
		return 0
	}
	for n := min(64, c.limit); ; {
		perSecond := e.run(c, n)[0]
		fits := min(int(perSecond*duration.Seconds()), c.limit)
		if fits < 2*n {
			return max(fits, n)
		}
		n = min(fits, 30*n)
	}
}

// check ends the benchmark at an error. It panics, so that servers are stopped.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
