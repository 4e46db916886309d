package redistest

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// Logs returns a logger that records every level, and its record. The last
// entries are copied to the test's log, where they help to explain a failure.
func Logs(t TB) (*zap.Logger, *observer.ObservedLogs) {
	const shown = 20
	core, logs := observer.New(zap.DebugLevel)
	t.Cleanup(func() {
		entries := logs.All()
		for _, e := range entries[max(0, len(entries)-shown):] {
			t.Logf("%s %s %s %v", e.Time.Format("15:04:05.000"), e.Level, e.Message, e.ContextMap())
		}
	})
	return zap.New(core), logs
}
