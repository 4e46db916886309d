package topology

import (
	"context"
	"time"

	"github.com/jackc/puddle/v2"
	"github.com/redis/go-redis/v9"
)

// leastWires leaves room for a retry beside a call that hangs, however small
// the caller's pool.
const leastWires = 10

// bundle is the wires to one server.
type bundle struct {
	node  *redis.Client
	trunk *Link // dials the wires, and closes them all when it is cut
	wires *puddle.Pool[*wire]

	// The lock of the Wires guards these.
	calls int
	used  bool // since the last sweep
	sweep *time.Timer
}

func newBundle(node *redis.Client) *bundle {
	from := Bounded(node).Options()
	trunk := Open(node, func(o *redis.Options) {
		o.Protocol = 2 // so that the server sends nothing unasked
		o.DialTimeout, o.ReadTimeout, o.WriteTimeout = from.DialTimeout, from.ReadTimeout, from.WriteTimeout
	})
	wires, _ := puddle.NewPool(&puddle.Config[*wire]{ // it refuses only a size under 1
		Constructor: func(context.Context) (*wire, error) { return dialWire(trunk) },
		Destructor:  (*wire).close,
		MaxSize:     int32(max(from.PoolSize, leastWires)),
	})
	context.AfterFunc(trunk.ctx, func() {
		trunk.Close()
		wires.Close()
	})
	return &bundle{node: node, trunk: trunk, wires: wires}
}

// lend runs fn on a wire, and interrupts it if ctx ends meanwhile.
func (b *bundle) lend(ctx context.Context, fn func(node, client *redis.Client) error) error {
	loan, err := b.borrow(ctx)
	if err != nil {
		return unsent(err)
	}
	w := loan.Value()
	disarm := context.AfterFunc(ctx, w.socket.interrupt)
	err = fn(b.node, w.client)
	cutOff := breaksConnection(err) && !Unsent(err)
	switch {
	case !disarm():
		if interruption := salvage(ctx, loan); cutOff {
			return interruption
		}
	case breaksConnection(err):
		loan.Destroy()
		b.wires.Reset() // or a silent network would cost a timeout for each wire
		if cause := context.Cause(b.trunk.ctx); cutOff && cause != nil {
			return cause
		}
	default:
		loan.Release()
	}
	return err
}

// borrow waits for a wire. A dial goes on if ctx ends, and serves a later call.
func (b *bundle) borrow(ctx context.Context) (*puddle.Resource[*wire], error) {
	if loan, err := b.wires.TryAcquire(ctx); err == nil { // which needs no timer
		return loan, nil
	}
	options := b.node.Options()
	waiting, cancel := context.WithTimeout(ctx, options.PoolTimeout+options.DialTimeout)
	defer cancel()
	loan, err := b.wires.Acquire(waiting)
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return nil, redis.ErrPoolTimeout
	}
	return loan, err
}

// salvage makes an interrupted wire fit for use again, in the background.
func salvage(ctx context.Context, loan *puddle.Resource[*wire]) *InterruptedError {
	answered := make(chan bool, 1)
	go func() {
		w := loan.Value()
		err := w.drain()
		if answered <- err == nil; err == nil && w.logIn() == nil {
			loan.Release()
		} else {
			loan.Destroy()
		}
	}()
	return &InterruptedError{cause: ctx.Err(), answered: answered}
}

// InterruptedError is the error of a call whose context ended while its command may
// have been on its way to Redis.
type InterruptedError struct {
	cause    error
	answered <-chan bool
}

func (i *InterruptedError) Error() string { return i.cause.Error() }
func (i *InterruptedError) Unwrap() error { return i.cause }

// Answered waits for the reply, and reports whether it came. If not, the command
// may still reach Redis later. Call it once.
func (i *InterruptedError) Answered() bool { return <-i.answered }
