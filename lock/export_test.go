package lock

import "time"

// SetFallback changes how often waiters try unprompted.
func (l *Locker) SetFallback(d time.Duration) { l.fallback = d }
