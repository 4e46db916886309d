//go:build unix

package redistest

import (
	"os"
	"syscall"
)

var freezeSignal, thawSignal, stopSignal os.Signal = syscall.SIGSTOP, syscall.SIGCONT, syscall.SIGTERM
