// Package logging supplies the logger for a config that names none.
package logging

import (
	"os"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// OrDefault returns log, or if it is nil a logger that writes warnings and
// errors to stderr, each kind at most 5 times in 10 seconds.
func OrDefault(log *zap.Logger) *zap.Logger {
	if log != nil {
		return log
	}
	return stderr()
}

var stderr = sync.OnceValue(func() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	core := zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.WarnLevel)
	return zap.New(zapcore.NewSamplerWithOptions(core, 10*time.Second, 5, 0)).Named("redisbus")
})
