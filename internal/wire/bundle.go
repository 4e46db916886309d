package wire

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"
	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/topology"
)

// leastWires leaves room for a retry beside a call that hangs, however small
// the caller's pool.
const leastWires = 10

// longestDial bounds a dial where the caller's client sets no bound.
const longestDial = 30 * time.Second

// bundle is the wires to one server.
type bundle struct {
	topology topology.Topology
	node     *redis.Client
	trunk    *topology.Link // dials the wires, and closes them all when it is cut
	wires    *puddle.Pool[*wire]
	size     int32
	calls    atomic.Int32 // changes under the lock of the Pool

	// That lock guards these.
	used  bool // since the last sweep
	sweep *time.Timer
}

func newBundle(t topology.Topology, node *redis.Client) *bundle {
	from := topology.Bounded(node).Options()
	b := &bundle{topology: t, node: node, size: int32(max(from.PoolSize, leastWires))}
	b.trunk = topology.Open(node, func(o *redis.Options) {
		o.Protocol = 2 // so that the server sends nothing unasked
		o.DialTimeout = cmp.Or(max(from.DialTimeout, 0), longestDial)
		o.ReadTimeout = from.ReadTimeout
	})
	// NewPool refuses only a size under 1.
	b.wires, _ = puddle.NewPool(&puddle.Config[*wire]{Constructor: b.dial, Destructor: (*wire).close, MaxSize: b.size})
	context.AfterFunc(b.trunk.Context(), func() {
		b.trunk.Close()
		b.wires.Close()
	})
	return b
}

// dial goes on if its caller leaves, and then serves a later call.
func (b *bundle) dial(context.Context) (*wire, error) {
	w, err := dialWire(b.trunk)
	if topology.Transient(err) {
		b.topology.Refresh()
	}
	return w, err
}

// lend runs fn on a wire, and interrupts it if ctx ends meanwhile.
func (b *bundle) lend(ctx context.Context, fn func(node, client *redis.Client) error) error {
	loan, err := b.borrow(ctx)
	if err != nil {
		return topology.MarkUnsent(err)
	}
	w := loan.Value()
	w.startClock()
	disarm := context.AfterFunc(ctx, w.socket.interrupt)
	err = fn(b.node, w.client)
	cutOff := topology.BreaksConnection(err) && !topology.Unsent(err)
	switch {
	case !disarm():
		if interruption := b.salvage(ctx, loan); cutOff {
			return interruption
		}
	case topology.BreaksConnection(err):
		b.discard(loan)
		if cause := context.Cause(b.trunk.Context()); cutOff && cause != nil {
			return cause
		}
	default:
		loan.Release()
	}
	return err
}

// borrow waits for a wire, for a limited time if others wait too.
func (b *bundle) borrow(ctx context.Context) (*puddle.Resource[*wire], error) {
	if b.calls.Load() > b.size {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, b.node.Options().PoolTimeout, redis.ErrPoolTimeout)
		defer cancel()
	}
	loan, err := b.wires.Acquire(ctx)
	switch {
	case err == nil:
		return loan, nil
	case errors.Is(context.Cause(ctx), redis.ErrPoolTimeout):
		return nil, redis.ErrPoolTimeout
	case errors.Is(err, puddle.ErrClosedPool):
		return nil, context.Cause(b.trunk.Context())
	}
	return nil, err
}

// discard closes a wire that has failed, and the others with it, or a silent
// network would cost a timeout for each.
func (b *bundle) discard(loan *puddle.Resource[*wire]) {
	loan.Destroy()
	b.wires.Reset()
	b.topology.Refresh()
}

// salvage makes an interrupted wire fit for use again, in the background.
func (b *bundle) salvage(ctx context.Context, loan *puddle.Resource[*wire]) *InterruptedError {
	answered := make(chan bool, 1)
	go func() {
		w := loan.Value()
		err := w.drain()
		answered <- err == nil
		if err == nil {
			err = w.logIn()
		}
		switch {
		case err == nil:
			loan.Release()
		case errors.Is(err, errTorn): // which says nothing about the others
			loan.Destroy()
		default:
			b.discard(loan)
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
