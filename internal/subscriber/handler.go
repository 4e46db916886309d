package subscriber

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/mailbox"
)

// Handler is a user's function for events, with the place where its errors go.
type Handler[E any] struct {
	Func    func(context.Context, E) error
	OnError func(context.Context, E, error) // nil logs the error
	Log     *zap.Logger
	Failed  atomic.Uint64 // calls that ended in an error or a panic
}

// Handle calls Func, and reports its error, panic or runtime.Goexit.
func (h *Handler[E]) Handle(ctx context.Context, event E) {
	err := mailbox.ErrGoexit // unless the call returns
	defer func() {
		if err != nil {
			h.Failed.Add(1)
			h.Report(ctx, event, err)
		}
	}()
	err = h.call(ctx, event)
}

func (h *Handler[E]) call(ctx context.Context, event E) (err error) {
	defer invoke.Recover(&err)
	return h.Func(ctx, event)
}

// Report passes an error to OnError.
func (h *Handler[E]) Report(ctx context.Context, event E, err error) {
	if h.OnError == nil {
		h.Log.Error("a watcher failed to deliver", zap.Error(err))
		return
	}
	Guard(h.Log, func() { h.OnError(ctx, event, err) })
}

// Guard runs a callback that has nobody to return an error to, and logs its panic.
func Guard(log *zap.Logger, callback func()) {
	if err := invoke.Safely(callback); err != nil {
		log.Error("a callback panicked", zap.Error(err))
	}
}
