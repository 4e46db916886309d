package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/redisbus/redisbus"
)

// input is where a sending verb's payloads come from: its second argument, or
// else the lines of a file or of standard input.
type input struct {
	file string
	text bool
}

func takeInput(cmd *cobra.Command) *input {
	in := new(input)
	cmd.Flags().StringVarP(&in.file, "file", "f", "", "send each line of this `file` (default standard input)")
	cmd.Flags().BoolVar(&in.text, "text", false, "do not require JSON of every line, although the file's name or first line says JSON")
	cmd.Args = cobra.MatchAll(cobra.RangeArgs(1, 2), func(_ *cobra.Command, args []string) error {
		if len(args) == 2 && in.file != "" {
			return errors.New("give a payload or --file, not both")
		}
		return nil
	})
	return in
}

func (in *input) format() format {
	switch {
	case in.text:
		return anyText
	case slices.Contains([]string{".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(in.file))):
		return jsonLines
	}
	return likeFirstLine
}

func (in *input) open() (io.ReadCloser, error) {
	if in.file != "" && in.file != "-" {
		return os.Open(in.file)
	}
	if isTerminal(os.Stdin) {
		note("Type one payload a line, and Ctrl-D to end.")
	}
	return os.Stdin, nil
}

// tally is what became of a text's lines.
type tally struct {
	Sent int64 `json:"sent"`
	// After a failure, every line before FailedLine was sent. So were those in
	// AlsoSent, and perhaps those in Unknown. No other was.
	FailedLine int    `json:"failed_line,omitempty"`
	AlsoSent   []span `json:"also_sent,omitempty"`
	Unknown    []span `json:"unknown,omitempty"`
}

// span is the first and the last of a run of lines.
type span [2]int

func (s span) String() string {
	if s[0] == s[1] {
		return fmt.Sprint(s[0])
	}
	return fmt.Sprintf("%d-%d", s[0], s[1])
}

// stream sends the input's lines in order, stops at the first failure, and
// reports what was sent in either case.
func (a *app) stream(ctx context.Context, in *input, noun string, send func([]string) error) error {
	text, err := in.open()
	if err != nil {
		return err
	}
	// So little stays live that by default the collector would run all the time.
	debug.SetGCPercent(800)

	var sent atomic.Int64
	stop := func() {}
	if text != os.Stdin || !isTerminal(os.Stdin) { // progress would overwrite what is being typed
		stop = showProgress(ctx, func(context.Context) string { return counted(sent.Load(), noun) + " sent" })
	}
	var t tally
	err = eachChunk(ctx, text, in.format(), func(c chunk) error {
		defer func() { sent.Store(t.Sent) }()
		return t.add(c, send(c.payloads))
	})
	stop()

	if failed, ok := errors.AsType[*lineError](err); ok {
		t.FailedLine = failed.line
	}
	a.report(t, "%s sent%s.", counted(t.Sent, noun), t.extent())
	return err
}

// eachChunk reads the next chunk while it handles one. It returns as soon as ctx
// ends, although nothing can interrupt a read of standard input.
func eachChunk(ctx context.Context, text io.ReadCloser, format format, handle func(chunk) error) error {
	var (
		chunks  = make(chan chunk)
		readErr error
	)
	go func() { // after an early return, it ends with the process
		defer close(chunks)
		defer text.Close()
		readErr = readLines(text, format, func(c chunk) { chunks <- c })
	}()
	for last := 0; ; {
		select {
		case <-ctx.Done():
			return &lineError{last + 1, context.Cause(ctx)}
		case c, more := <-chunks:
			if !more {
				return readErr
			}
			if err := handle(c); err != nil {
				return err
			}
			last = c.lines[len(c.lines)-1]
		}
	}
}

// add counts a chunk whose send ended in err, and returns its first failure.
func (t *tally) add(c chunk, err error) (first error) {
	if err == nil {
		t.Sent += int64(len(c.lines))
		return nil
	}
	errs := slices.Repeat([]error{err}, len(c.lines))
	if batch, ok := errors.AsType[*redisbus.BatchError](err); ok {
		errs = batch.Errs
	}
	for i, err := range errs {
		switch {
		case err == nil && first != nil:
			t.AlsoSent = c.extend(t.AlsoSent, i)
			fallthrough
		case err == nil:
			t.Sent++
		case errors.Is(err, redisbus.ErrOutcomeUnknown):
			t.Unknown = c.extend(t.Unknown, i)
		}
		if err != nil && first == nil {
			first = &lineError{c.lines[i], err}
		}
	}
	return first
}

// extend adds the line of the chunk's payload i to spans.
func (c chunk) extend(spans []span, i int) []span {
	if n := len(spans); n > 0 && spans[n-1][1] == c.lines[i-1] {
		spans[n-1][1] = c.lines[i]
		return spans
	}
	return append(spans, span{c.lines[i], c.lines[i]})
}

// extent says in words which lines were sent, if not all.
func (t *tally) extent() (words string) {
	var sent []string
	if t.FailedLine > 1 {
		sent = append(sent, fmt.Sprintf("the lines before line %d", t.FailedLine))
	}
	if len(t.AlsoSent) > 0 {
		sent = append(sent, fmt.Sprintf("lines %v", t.AlsoSent))
	}
	if len(sent) > 0 {
		words = ": " + strings.Join(sent, ", and ")
	}
	if len(t.Unknown) > 0 {
		words += fmt.Sprintf(". Lines %v may or may not have been sent", t.Unknown)
	}
	return words
}
