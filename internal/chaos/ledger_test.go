//go:build unix

package chaos

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// entry is a line of the ledger. The file is opened for appending and written a
// line at a time, so it orders events across processes and survives kill -9.
type entry struct {
	handled bool // or else accepted
	queue   string
	stream  string // one producer goroutine; in a group it is the job's key
	number  int    // within the stream
	id      string
	pid     int
	at      time.Time
}

func (e entry) String() string {
	return fmt.Sprintln(e.handled, e.queue, e.stream, e.number, e.id, e.pid, e.at.UnixMilli())
}

func parseEntry(line string) entry {
	f := strings.Fields(line)
	number, _ := strconv.Atoi(f[3])
	pid, _ := strconv.Atoi(f[5])
	at, _ := strconv.ParseInt(f[6], 10, 64)
	return entry{f[0] == "true", f[1], f[2], number, f[4], pid, time.UnixMilli(at)}
}

// excuse is a time in which a fault may make a handled job run again.
type excuse struct {
	from, to time.Time
	pid      int // of the worker that was hit, or 0 for any
}

func (x excuse) covers(e entry) bool {
	return (x.pid == 0 || x.pid == e.pid) && !e.at.Before(x.from) && !e.at.After(x.to)
}

type verdict struct {
	accepted, handled, repeated            int
	lost, disordered, unexplained, renamed []string
}

func check(ledger io.Reader, excuses []excuse) (v verdict) {
	type job struct {
		queue, stream string
		number        int
	}
	var (
		accepted []job
		latest   = map[job]entry{}
		next     = map[job]int{} // by queue and stream
	)
	for lines := bufio.NewScanner(ledger); lines.Scan(); {
		e := parseEntry(lines.Text())
		j, stream := job{e.queue, e.stream, e.number}, job{e.queue, e.stream, 0}
		if !e.handled {
			v.accepted++
			for _, queue := range destinations[e.queue] {
				accepted = append(accepted, job{queue, e.stream, e.number})
			}
			continue
		}
		before, isRepeat := latest[j]
		latest[j] = e
		if !isRepeat {
			if e.queue != plainQueue && e.number != next[stream] {
				v.disordered = append(v.disordered, e.String())
			}
			next[stream] = e.number + 1
			continue
		}
		v.repeated++
		if before.id != e.id {
			v.renamed = append(v.renamed, e.String())
		}
		if !slices.ContainsFunc(excuses, func(x excuse) bool { return x.covers(before) || x.pid != 0 && x.covers(e) }) {
			v.unexplained = append(v.unexplained, before.String()+e.String())
		}
	}
	v.handled = len(latest)
	for _, j := range accepted {
		if _, ok := latest[j]; !ok {
			v.lost = append(v.lost, fmt.Sprint(j))
		}
	}
	return v
}

// tally counts the jobs accepted so far, reading each line once.
type tally struct {
	file     *os.File
	partial  string
	accepted int
}

func (t *tally) count() int {
	data, _ := io.ReadAll(t.file)
	text := t.partial + string(data)
	whole := strings.LastIndexByte(text, '\n') + 1
	t.accepted, t.partial = t.accepted+strings.Count(text[:whole], "false "), text[whole:]
	return t.accepted
}

func TestTheCheckerFindsEachKindOfFault(t *testing.T) {
	at := time.UnixMilli(5000)
	handled := func(queue string, number int, id string, pid int) entry {
		return entry{true, queue, "s", number, id, pid, at}
	}
	var ledger strings.Builder
	for _, e := range []entry{
		{false, fanout, "s", 0, "a", 1, at},
		handled("a", 0, "a", 2), handled("a", 0, "a", 3), // excused
		handled("a", 2, "c", 3), // overtakes
		handled("a", 2, "renamed", 3),
	} {
		ledger.WriteString(e.String())
	}
	v := check(strings.NewReader(ledger.String()), []excuse{{at, at, 2}, {at.Add(time.Second), at.Add(time.Hour), 0}})
	require.Equal(t, []string{"{b s 0}"}, v.lost)
	require.Equal(t, []int{2, 1, 1, 1}, []int{v.repeated, len(v.disordered), len(v.unexplained), len(v.renamed)})
}
