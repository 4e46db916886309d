package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// ANSI control sequences.
const (
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
	cursorHome  = "\x1b[H"
	enterScreen = "\x1b[?1049h\x1b[?25l" // the alternate screen, with no cursor
	leaveScreen = "\x1b[?25h\x1b[?1049l"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// consent is the --yes flag of a destructive verb.
type consent struct{ given bool }

func askFirst(cmd *cobra.Command) *consent {
	c := new(consent)
	cmd.Flags().BoolVarP(&c.given, "yes", "y", false, "do not ask first")
	return c
}

// confirm returns nil if the operator agrees to the deed. Only a terminal can.
func (c *consent) confirm(ctx context.Context, deed string) error {
	if c.given {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return exitf(exitUsage, "this would %s: pass --yes to go ahead", deed)
	}
	fmt.Fprintf(os.Stderr, "This will %s. Go ahead? [y/N] ", visible(deed))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer means no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		note("")
	}
	return exitf(exitFailed, "nothing was changed")
}

// showProgress keeps status on a terminal's last line until stop is called.
func showProgress(ctx context.Context, status func(context.Context) string) (stop func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); next(ctx, tick); {
			fmt.Fprint(os.Stderr, "\r", status(ctx), clearLine)
		}
		fmt.Fprint(os.Stderr, "\r", clearLine)
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}

// next waits for a tick, and reports false if ctx ends first.
func next(ctx context.Context, tick <-chan time.Time) bool {
	select {
	case <-tick:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
