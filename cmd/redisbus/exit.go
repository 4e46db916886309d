package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redisbus/redisbus/queue"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitUnreachable = 4
	exitFaulty      = 5
	exitInterrupted = 130
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func exitf(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

func exitCodeOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if errors.Is(err, queue.ErrNotFound) {
		return exitNotFound
	}
	return exitFailed
}

// credentials finds the secrets of a URL that an error repeats, as cobra's do
// when one is typed in the wrong place.
var credentials = regexp.MustCompile(`(://).*(@)|(password=)[^&\s"]*`)

// complain prints an error, with no password and no control character.
func complain(err error) {
	message := credentials.ReplaceAllString(err.Error(), "$1$3***$2")
	for line := range strings.SplitSeq(strings.TrimSpace("redisbus: "+message), "\n") {
		note("%s", strings.ReplaceAll(line, "\t", "  "))
	}
}
