package main

import (
	"fmt"
	"html/template"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

type result struct {
	scenario
	samples [][][]float64 // by contender, round and metric
}

// summary returns the median, and half the range as a share of it.
func (r result) summary(contender, metric int) (median, spread float64) {
	var values []float64
	for _, round := range r.samples[contender] {
		values = append(values, round[metric])
	}
	slices.Sort(values)
	median = values[len(values)/2]
	return median, (values[len(values)-1] - values[0]) / 2 / max(median, 1e-9)
}

// ratio says how many times better the first contender is than another.
func (r result) ratio(contender int) float64 {
	ours, _ := r.summary(0, 0)
	theirs, _ := r.summary(contender, 0)
	ratio := ours / theirs
	if r.paired {
		var ratios []float64
		for round, ours := range r.samples[0] {
			ratios = append(ratios, ours[0]/r.samples[contender][round][0])
		}
		slices.Sort(ratios)
		ratio = ratios[len(ratios)/2]
	}
	if r.metrics[0].lowerIsBetter {
		return 1 / ratio
	}
	return ratio
}

func figure(v float64) string {
	if v >= 100 {
		return humanize.Comma(int64(v + 0.5))
	}
	return humanize.FtoaWithDigits(v, 2)
}

func (r result) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s\n", r.name)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	for i, c := range r.contenders {
		fmt.Fprintf(table, "  %s\t", c.name)
		for m, metric := range r.metrics {
			median, spread := r.summary(i, m)
			fmt.Fprintf(table, "%s %s\t±%.0f%%\t", figure(median), metric.unit, 100*spread)
		}
		if i > 0 {
			fmt.Fprintf(table, "%.2fx\t", r.ratio(i))
		}
		if i > 0 && c.target > 0 {
			fmt.Fprintf(table, "target %gx %s", c.target, map[bool]string{true: "met", false: "MISSED"}[r.ratio(i) >= c.target])
		}
		fmt.Fprintln(table)
	}
}

var chartTemplate = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{{.Height}}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{{range .Rows}}{{if .Value -}}
<text x="230" y="{{.Y}}" dy="13" text-anchor="end">{{.Label}}</text><rect x="238" y="{{.Y}}" width="{{.Width}}" height="17" fill="{{.Fill}}"/><text x="{{.Width}}" dx="244" y="{{.Y}}" dy="13">{{.Value}}</text>
{{else -}}
<text x="10" y="{{.Y}}" dy="13" font-weight="bold">{{.Label}}</text>
{{end}}{{end}}</svg>
`))

// writeChart draws a bar for each contender of the charted scenarios.
func writeChart(path string, results []result) error {
	type row struct {
		Label, Value, Fill string
		Y, Width           int
	}
	var (
		rows []row
		y    int
	)
	for _, r := range results {
		if !r.charted {
			continue
		}
		rows, y = append(rows, row{Label: strings.Split(r.name, "/")[1] + " (messages a second)", Y: y + 10}), y+32
		medians := make([]float64, len(r.contenders))
		for i := range medians {
			medians[i], _ = r.summary(i, 0)
		}
		for i, c := range r.contenders {
			bar := row{c.name, figure(medians[i]), "#9aa5b1", y, int(440 * medians[i] / slices.Max(medians))}
			if i == 0 {
				bar.Fill = "#c6302b"
			}
			rows, y = append(rows, bar), y+21
		}
	}
	var svg strings.Builder
	if err := chartTemplate.Execute(&svg, map[string]any{"Rows": rows, "Height": y + 10}); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
