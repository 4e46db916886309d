package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// output is the only way from Redis's bytes to standard output, and lets no
// control character through. stdout keeps its first error for Flush.
type output struct {
	stdout *bufio.Writer
	json   bool
}

// report prints v under --json, and otherwise the formatted line.
func (o *output) report(v any, format string, args ...any) {
	if o.json {
		o.printJSON(v)
	} else {
		o.printf(format, args...)
	}
}

func (o *output) printf(format string, args ...any) {
	fmt.Fprintln(o.stdout, visible(fmt.Sprintf(format, args...)))
}

// printJSON also escapes what JSON allows raw and a terminal obeys, such as DEL,
// the C1 controls and direction overrides.
func (o *output) printJSON(v any) {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err) // every v is one of this package's plain structs
	}
	for _, r := range line.String() {
		if strconv.IsGraphic(r) || r == '\n' {
			fmt.Fprint(o.stdout, string(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(o.stdout, `\u%04x`, unit)
		}
	}
}

// note prints a line to standard error.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, visible(fmt.Sprintf(format, args...)))
}

// visible writes control characters and bytes that are not UTF-8 as Go escapes.
func visible(s string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && r != utf8.RuneError {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// listing prints records as JSON lines when they come, or as a table at the end.
type listing struct {
	*output
	table table.Writer
}

func (o *output) list(header ...any) listing {
	return listing{o, newTable(header...)}
}

func (l listing) add(record any, cells ...any) {
	if l.json {
		l.printJSON(record)
	} else {
		appendRow(l.table, cells...)
	}
}

// end prints the table, or says why there is none.
func (l listing) end(ifEmpty string) {
	switch {
	case l.json:
	case l.table.Length() == 0:
		note("%s", ifEmpty)
	default:
		fmt.Fprintln(l.stdout, l.table.Render())
	}
}

func newTable(header ...any) table.Writer {
	t := table.NewWriter()
	t.AppendHeader(header)
	t.SuppressTrailingSpaces()
	style := t.Style()
	style.Options = table.OptionsNoBordersAndSeparators
	style.Box.PaddingLeft, style.Box.PaddingRight = "", "  "
	return t
}

// count is a number in a table, which aligns it right.
type count int64

func (n count) String() string { return humanize.Comma(int64(n)) }

func appendRow(t table.Writer, cells ...any) {
	for i, cell := range cells {
		if s, ok := cell.(string); ok {
			cells[i] = visible(s)
		}
	}
	t.AppendRow(cells)
}

// excerpt returns the start of a long text, for a table's cell.
func excerpt(s string) string {
	const width = 48
	return text.Snip(visible(s[:min(len(s), utf8.UTFMax*(width+1))]), width, "…")
}

// counted returns "1 job" or "1,200 jobs".
func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n).String() + " " + noun + "s"
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}

// payload is a payload in JSON, which has no way to write bytes that are not UTF-8.
type payload struct {
	Text   *string `json:"payload,omitempty"`
	Base64 []byte  `json:"payload_base64,omitempty"`
}

func payloadOf(s string) payload {
	if utf8.ValidString(s) {
		return payload{Text: &s}
	}
	return payload{Base64: []byte(s)}
}

// warnings returns a logger that gives each warning's message to hear.
func warnings(hear func(message string)) *zap.Logger {
	silent := zapcore.NewCore(zapcore.NewJSONEncoder(zapcore.EncoderConfig{}), zapcore.AddSync(io.Discard), zap.WarnLevel)
	return zap.New(silent, zap.Hooks(func(entry zapcore.Entry) error {
		hear(entry.Message)
		return nil
	}))
}
