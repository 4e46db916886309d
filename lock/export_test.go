package lock

import "time"

// SetFallback changes how often waiters try unprompted.
func (l *Locker) SetFallback(d time.Duration) { l.fallback = d }

// SetLinger changes how long an empty line stays subscribed.
func (l *Locker) SetLinger(d time.Duration) { l.linger = d }
