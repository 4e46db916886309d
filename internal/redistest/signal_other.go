//go:build !unix

package redistest

import "os"

// This system has no such signals, so a test that needs one is skipped.
var freezeSignal, thawSignal, stopSignal os.Signal
