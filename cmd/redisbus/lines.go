package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	fastjson "github.com/goccy/go-json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine is the library's default limit on a payload.
	maxLine = 8 << 20
	// readSize bounds a chunk, but for its first line.
	readSize = 256 << 10
)

// chunk is payloads that can be sent together.
type chunk struct {
	payloads []string
	lines    []int // the line number of each payload
}

// lineError is the first line that was not sent.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

// format is what a text's lines must be.
type format int

const (
	likeFirstLine format = iota
	jsonLines
	anyText
)

// opensJSON leaves out a log's "[INFO]".
var opensJSON = regexp.MustCompile(`^\s*(\{|\[\s*(\{|$))`)

// check refuses a line that is no payload. Without it, indented JSON would
// become a job for each bracket.
func (f *format) check(line []byte) error {
	if *f == likeFirstLine {
		if *f = anyText; opensJSON.Match(line) {
			*f = jsonLines
		}
	}
	switch {
	case !utf8.Valid(line):
		return errors.New("not UTF-8 text: save the file as UTF-8")
	case bytes.IndexByte(line, 0) >= 0:
		return errors.New("has a NUL byte, so the file is binary, or UTF-16 with no byte-order mark: save it as UTF-8 text")
	case *f == jsonLines && !fastjson.Valid(line):
		return fmt.Errorf("not one JSON value (%w): put each on a line of its own, as jq -c does, or pass --text to send lines unchecked",
			json.Unmarshal(line, new(json.RawMessage)))
	}
	return nil
}

// readLines gives emit the lines of a text that are not blank. It emits before
// every read, so a line from a slow pipe never waits for the next, and memory
// does not grow with the text. It stops at the first line that cannot be a
// payload, having emitted those before it.
func readLines(r io.Reader, format format, emit func(chunk)) error {
	var pending chunk
	flush := func() {
		if len(pending.payloads) > 0 {
			emit(pending)
			pending = chunk{make([]string, 0, len(pending.lines)), make([]int, 0, len(pending.lines))}
		}
	}
	defer flush()

	source := &watchedReader{Reader: r, before: flush}
	scanner := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(source, readSize), unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(make([]byte, 64<<10), maxLine+1)
	scanner.Split(splitLines())
	number := 1
	// After a failed read the scanner yields the piece of a line that it holds.
	for ; scanner.Scan() && scanner.Err() == nil; number++ {
		line := bytes.TrimPrefix(scanner.Bytes(), []byte("\uFEFF")) // files joined by cat have a mark each
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if err := format.check(line); err != nil {
			return &lineError{number, err}
		}
		pending.payloads, pending.lines = append(pending.payloads, string(line)), append(pending.lines, number)
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return &lineError{number, fmt.Errorf("longer than the limit of %d MiB", maxLine>>20)}
	case err != nil:
		return &lineError{number, err}
	}
	return nil
}

// splitLines ends a line at LF, CRLF or CR. bufio.ScanLines would make one
// payload of a file with CR alone.
func splitLines() bufio.SplitFunc {
	afterCR, searched := false, 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		from := max(start, searched) // or a long line would be searched anew after every read
		i := bytes.IndexAny(data[from:], "\r\n")
		switch {
		case i >= 0:
			end := from + i
			afterCR, searched = data[end] == '\r', 0
			return end + 1, data[start:end], nil
		case atEOF && len(data) > start:
			searched = 0
			return len(data), data[start:], nil
		}
		afterCR, searched = afterCR && len(data) == 0, len(data)-start
		return start, nil, nil
	}
}

// watchedReader calls before ahead of each read.
type watchedReader struct {
	io.Reader
	before func()
}

func (r *watchedReader) Read(p []byte) (int, error) {
	r.before()
	return r.Reader.Read(p)
}
