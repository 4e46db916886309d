// Package backoff spaces out repeated attempts.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Delay returns the wait after a number of consecutive failures: first after
// one, doubling up to limit, and each time cut by up to half at random so that
// clients do not return in step.
func Delay(failures int, first, limit time.Duration) time.Duration {
	delay := limit
	if doublings := max(failures-1, 0); first <= limit>>doublings {
		delay = first << doublings
	}
	return delay - rand.N(delay/2+1)
}

// Reconnect returns the wait before Redis is tried again. Its cap lets a
// client notice within a second that Redis is back.
func Reconnect(failures int) time.Duration {
	return Delay(failures, 10*time.Millisecond, 750*time.Millisecond)
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
