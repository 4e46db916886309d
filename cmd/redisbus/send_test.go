package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/queue"
)

func TestEnqueueAnArgument(t *testing.T) {
	c := onServer(t)
	id := c.ok("enqueue", "mail", "a\nb", "--key", "k", "-H", "list=1,2", "-H", "eq=a=b", "--delay", "1h")
	job := c.jobs("mail", queue.Scheduled)[0]
	require.Equal(t, id, job.ID+"\n")
	require.Equal(t, []any{"a\nb", "k", map[string]string{"list": "1,2", "eq": "a=b"}}, []any{string(job.Payload), job.Key, job.Headers})
	require.WithinDuration(t, time.Now().Add(time.Hour), job.At, time.Minute)

	require.JSONEq(t, `{"id":"once"}`, c.ok("enqueue", "mail", "a", "--id", "once", "--json"))
	require.Empty(t, c.fails(exitFailed, `queue "mail"`, "enqueue", "mail", "a", "--id", "once").stdout)

	c.ok("enqueue", "bare", "a", "--plain")
	require.Equal(t, "a", c.rdb.RPop(t.Context(), "bare").Val())
}

func TestEnqueueToAFanout(t *testing.T) {
	c := onServer(t)
	stock, points := c.group("paid", "stock"), c.group("paid", "points")
	c.fails(exitUsage, "pass --fanout", "enqueue", "paid", "a")
	c.ok("enqueue", "paid", "a", "--fanout")
	require.Zero(t, c.pipe("b\nc", "enqueue", "paid", "--fanout").code)
	require.Equal(t, []string{"a", "b", "c"}, c.ready(stock.Name()))
	require.Equal(t, []string{"a", "b", "c"}, c.ready(points.Name()))
}

func TestEnqueueAFile(t *testing.T) {
	c := onServer(t)
	long, file := strings.Repeat("x", maxLine), filepath.Join(t.TempDir(), "jobs.txt")
	require.NoError(t, os.WriteFile(file, []byte("\uFEFFa\r\n\r\n"+long+"\r\nb"), 0o600))
	require.Equal(t, "3 jobs sent.\n", c.ok("enqueue", "mail", "--plain", "--file", file))
	got := c.rdb.LRange(t.Context(), "mail", 0, -1).Val()
	require.Equal(t, []any{"b", maxLine, "a"}, []any{got[0], len(got[1]), got[2]})
	c.fails(exitFailed, "no such file", "enqueue", "mail", "--file", file+".missing")
}

// allLines returns a text's payloads by line number.
func allLines(r io.Reader) (map[int]string, error) {
	lines := map[int]string{}
	return lines, readLines(r, likeFirstLine, func(c chunk) {
		for i, number := range c.lines {
			lines[number] = c.payloads[i]
		}
	})
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	const clean = "Zoë\n\n {\"a\": 1}\n \t\n日本 🙂\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"no final newline": strings.TrimSuffix(clean, "\n"),
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\uFEFF" + clean,
		"joined with BOMs": strings.ReplaceAll(clean, "\n", "\n\uFEFF"),
		"UTF-16 LE":        utf16(unicode.LittleEndian),
		"UTF-16 BE":        utf16(unicode.BigEndian),
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			lines, err := allLines(r)
			require.NoError(t, err, name)
			require.Equal(t, map[int]string{1: "Zoë", 3: ` {"a": 1}`, 5: "日本 🙂"}, lines, name)
		}
	}
}

func TestAFailedReadSendsNoHalfLine(t *testing.T) {
	lines, err := allLines(io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(errors.New("disk failed"))))
	require.EqualError(t, err, "line 2: disk failed")
	require.Equal(t, map[int]string{1: "whole"}, lines)
}

func TestJSONThatIsNotOneValueALineIsRefused(t *testing.T) {
	c := onServer(t)
	for text, line := range map[string]string{"[\n  {\"a\": 1}\n]": "line 1", "{\n\"a\": 1\n}": "line 1", "{}\n{\"a\":1,}": "line 2", "[{},\n{}]": "line 1"} {
		require.Contains(t, c.pipe(text, "enqueue", "mail").stderr, line+": not one JSON value")
	}
	file := filepath.Join(t.TempDir(), "jobs.JSONL")
	require.NoError(t, os.WriteFile(file, []byte("// exported\n{}\n"), 0o600))
	c.fails(exitFailed, "line 1: not one JSON value", "enqueue", "mail", "-f", file)
	require.Equal(t, []string{"{}"}, c.ready("mail"))

	require.Equal(t, "2 jobs sent.\n", c.ok("enqueue", "mail", "-f", file, "--text"))
	require.Equal(t, "2 jobs sent.\n", c.pipe("[INFO] a\n{b", "enqueue", "mail").stdout)
}

// repeating is an endless text.
type repeating string

func (line repeating) Read(p []byte) (n int, _ error) {
	for len(p)-n >= len(line) {
		n += copy(p[n:], line)
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

func TestAMillionLinesTakeConstantMemory(t *testing.T) { // not parallel, as it measures the heap
	heap := func() int {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	line, before, lines := repeating(strings.Repeat("x", 31)+"\n"), heap(), 0
	require.NoError(t, readLines(io.LimitReader(line, 32_000_000), anyText, func(c chunk) {
		if lines += len(c.lines); lines > 990_000 {
			require.Less(t, heap()-before, 4<<20)
		}
	}))
	require.Equal(t, 1_000_000, lines)
}

func TestAFailureNamesTheLineAndSaysWhatWasSent(t *testing.T) {
	c := onServer(t)
	for complaint, line := range map[string]string{
		"not UTF-8 text: save the file as UTF-8": "Zo\xeb",
		"longer than the limit of 8 MiB":         strings.Repeat("x", maxLine+1),
	} {
		require.Equal(t,
			result{exitFailed, "2 jobs sent: the lines before line 4.\n", "redisbus: line 4: " + complaint + "\n"},
			c.pipe("a\n\nb\n"+line+"\nc\n", "enqueue", complaint))
		require.Equal(t, []string{"a", "b"}, c.ready(complaint))
	}

	r := c.pipe("a\n\x1erb\nb\n\nc\n", "enqueue", "plain", "--plain", "--json")
	require.Contains(t, r.stderr, "line 2: ")
	require.JSONEq(t, `{"sent":3,"failed_line":2,"also_sent":[[3,5]]}`, r.stdout)
	require.Equal(t, []string{"a", "b", "c"}, c.ready("plain"))
}

func TestASlowPipeIsSentAsItComes(t *testing.T) {
	c := onServer(t)
	p := c.start("enqueue", "mail").typeIn("first\n")
	redistest.Eventually(t, "the first line", func() bool { return c.stats("mail").Ready == 1 })
	require.NoError(t, c.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())

	r := p.typeIn("second\n").wait()
	require.Equal(t, exitFailed, r.code)
	require.Contains(t, r.stderr, `line 2: queue "mail": maxmemory is reached`)
}

func TestAnInterruptedSendSaysWhichLinesAreInDoubt(t *testing.T) {
	c := onServer(t)
	c.enqueue("mail", "warms up the script")
	proxy := redistest.NewProxy(t, strings.TrimPrefix(c.url, "redis://"))
	swallowed := proxy.SwallowReply("evalsha")
	p := c.withURL("redis://"+proxy.Addr).start("enqueue", "mail").typeIn("first\nsecond\n")
	redistest.Receive(t, swallowed)

	r := p.interrupt()
	require.Equal(t, exitInterrupted, r.code)
	require.Equal(t, "0 jobs sent. Lines [1-2] may or may not have been sent.\n", r.stdout)
}

func TestALongSendShowsProgressOnlyOnATerminal(t *testing.T) {
	c := onServer(t)
	file := filepath.Join(t.TempDir(), "jobs.txt")
	require.NoError(t, os.WriteFile(file, []byte(strings.Repeat("job\n", 5000)), 0o600))
	slow := redistest.NewProxy(t, strings.TrimPrefix(c.url, "redis://"))
	slow.SetDelay(50 * time.Millisecond)
	c = c.withURL("redis://" + slow.Addr)

	require.Contains(t, c.onTerminal(roomy, "enqueue", "mail", "-f", file).wait().stdout, " sent"+clearLine)
	require.Equal(t, result{stdout: "5,000 jobs sent.\n"}, c.run("enqueue", "mail", "-f", file))
}
