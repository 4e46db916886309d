package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"github.com/redisbus/redisbus/queue"
)

const (
	trendLength = 12
	// refreshTimeout is how long a table may stay up before it says that it is stale.
	refreshTimeout = 5 * time.Second
)

// rates are jobs a second since the refresh before.
type rates struct {
	Added  float64 `json:"added_per_second"`
	Done   float64 `json:"done_per_second"`
	Failed float64 `json:"failed_per_second"`
}

// history is what a watch remembers of one queue.
type history struct {
	at      time.Time
	stats   queue.Stats
	rates   rates
	backlog []int64
}

func (h history) after(stats queue.Stats, at time.Time) history {
	kept := h.backlog[max(len(h.backlog)+1-trendLength, 0):]
	next := history{at: at, stats: stats, backlog: append(kept, stats.Ready)}
	if !h.at.IsZero() {
		// A purge or a failover can take a figure back.
		rate := func(before, now int64) float64 { return float64(max(now-before, 0)) / at.Sub(h.at).Seconds() }
		next.rates = rates{rate(everAdded(h.stats), everAdded(stats)), rate(h.stats.Done, stats.Done), rate(h.stats.Failed, stats.Failed)}
	}
	return next
}

func everAdded(s queue.Stats) int64 { return s.Ready + s.Active + s.Scheduled + s.Dead + s.Done }

// sparkline draws values from zero to their maximum, and only zero at the bottom.
func sparkline(values []int64) string {
	bars, top := []rune("▁▂▃▄▅▆▇█"), float64(max(slices.Max(values), 1))
	line := make([]rune, len(values))
	for i, v := range values {
		line[i] = bars[int(math.Ceil(float64(max(v, 0))/top*float64(len(bars)-1)))]
	}
	return text.Pad(string(line), trendLength, ' ')
}

// watchStats refreshes the table until ctx ends, through outages too.
func (a *app) watchStats(ctx context.Context, names []string, interval time.Duration) error {
	inPlace := isTerminal(os.Stdout) && !a.json
	if inPlace {
		fmt.Fprint(a.stdout, enterScreen)
		defer fmt.Fprint(a.stdout, leaveScreen)
	}
	histories := map[string]history{}
	for tick, more := time.Tick(interval), true; more; more = next(ctx, tick) {
		refresh, cancel := context.WithTimeout(ctx, refreshTimeout)
		targets, err := a.readable(refresh, names)
		cancel()
		if ctx.Err() != nil {
			break
		}

		now := time.Now()
		list := a.list(append(slices.Clone(statsHeader), "added/s", "done/s", "failed/s", "backlog")...)
		for _, t := range targets {
			h := histories[t.name].after(t.stats, now)
			histories[t.name] = h
			record := t.record()
			record.Time, record.rates = now, &h.rates
			list.add(record, append(t.cells(), rounded(h.rates.Added), rounded(h.rates.Done), rounded(h.rates.Failed), sparkline(h.backlog))...)
		}
		switch {
		case inPlace:
			a.redraw(now, list.table.Render(), err)
		case err != nil:
			complain(err)
			fallthrough
		default:
			list.end("No queue was read.")
		}
		if err := a.stdout.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func rounded(rate float64) count { return count(math.Round(rate)) }

// redraw replaces the screen, cut to its size so that nothing wraps or scrolls.
func (a *app) redraw(now time.Time, table string, trouble error) {
	status := "Ctrl-C to quit"
	if trouble != nil {
		status = "cannot read: " + visible(trouble.Error())
	}
	lines := strings.Split(now.Format(time.TimeOnly)+"  "+status+"\n\n"+table, "\n")
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 || height == 0 {
		width, height = math.MaxInt, math.MaxInt
	}
	if len(lines) > height {
		lines = append(lines[:height-1], fmt.Sprintf("… and %d more: name the queues to watch", len(lines)-height+1))
	}
	for i, line := range lines {
		lines[i] = text.Snip(line, width-1, "…")
	}
	fmt.Fprint(a.stdout, cursorHome, strings.Join(lines, clearLine+"\n"), clearBelow)
}
