package invoke

import (
	"context"

	"github.com/redisbus/redisbus"
)

// Handle calls h through the middleware, and returns a panic as an error.
func Handle[T any](ctx context.Context, chain []redisbus.Middleware, h redisbus.Handler[T], m *redisbus.Message[T]) (err error) {
	defer Recover(&err)
	if len(chain) == 0 {
		return h(ctx, m)
	}
	return Through(ctx, chain, &m.Meta, func(ctx context.Context) error { return h(ctx, m) })
}

// Through calls last inside the middleware. Each layer sees a panic beneath
// it as an error.
func Through(ctx context.Context, chain []redisbus.Middleware, m *redisbus.Meta, last func(context.Context) error) (err error) {
	defer Recover(&err)
	if len(chain) == 0 {
		return last(ctx)
	}
	return chain[0](ctx, m, func(ctx context.Context) error { return Through(ctx, chain[1:], m, last) })
}

// Send passes each message through the sending middleware, and calls send once
// with the indexes of those that came through. send stores each one's result
// in errs, where middleware may then replace it. A message that already has
// an error is skipped.
//
// The calls nest, one level a message, so keep a batch to a few thousand.
func Send(ctx context.Context, chain []redisbus.Middleware, metas []redisbus.Meta, errs []error, send func(ctx context.Context, indexes []int)) {
	var (
		passed []int
		from   func(sendCtx context.Context, i int)
	)
	from = func(sendCtx context.Context, i int) {
		for ; i < len(metas); i++ {
			if errs[i] != nil {
				continue
			}
			entered := false
			errs[i] = Through(ctx, chain, &metas[i], func(inner context.Context) error {
				if entered { // middleware is trying this message again
					errs[i] = nil
					send(inner, []int{i})
					return errs[i]
				}
				entered, passed = true, append(passed, i)
				if len(metas) > 1 { // one message's context must not end the others' send
					inner = ctx
				}
				from(inner, i+1)
				return errs[i]
			})
			if entered {
				return
			}
		}
		if len(passed) > 0 {
			send(sendCtx, passed)
		}
	}
	from(ctx, 0)
}
