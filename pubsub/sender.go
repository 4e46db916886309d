package pubsub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/batch"
	"github.com/redisbus/redisbus/internal/invoke"
	"github.com/redisbus/redisbus/internal/subscriber"
	"github.com/redisbus/redisbus/internal/topology"
)

// sendPatience is how long a message that is known not to have been sent is
// tried again. It is short because a live message ages.
const sendPatience = 3 * time.Second

// errUnreachable marks the messages that were given up unsent.
var errUnreachable = errors.New("no server is available")

type publication struct {
	channel   string
	data      []byte
	receivers int64
}

type call = batch.Call[publication]

// sender publishes bytes, in batches and at most once.
//
// A Cluster keeps order only among messages that enter at one node. So a shard
// channel goes to its owner, and all plain channels go through one master, the
// owner of an arbitrary key that changes when that master fails.
type sender struct {
	topology topology.Topology
	sharded  bool
	faults   atomic.Uint64 // picks that key
	mapped   atomic.Bool   // the cluster client has its slot map, so NodeFor does no I/O
	batchers sync.Map      // by node, so that a dead shard holds up no other
}

func (s *sender) spreads() bool { return s.sharded && s.topology.IsCluster() }

func (s *sender) nodeFor(ctx context.Context, channel string) (*redis.Client, error) {
	if !s.sharded {
		channel = strconv.FormatUint(s.faults.Load()%100, 10)
	}
	return s.topology.NodeFor(ctx, channel)
}

// send sends the calls that have no error yet, all to one channel.
func (s *sender) send(ctx context.Context, channel string, calls []call) {
	var node *redis.Client
	if s.spreads() {
		node = s.locate(ctx, channel)
	}
	batcher, ok := s.batchers.Load(node)
	if !ok {
		batcher, _ = s.batchers.LoadOrStore(node, &batch.Batcher[publication]{Send: s.attempt, Patience: sendPatience})
	}
	_ = batcher.(*batch.Batcher[publication]).Do(ctx, calls) // each call has its error
}

// locate returns a shard channel's owner, or nil, in which case the attempt to
// send will say what is wrong.
func (s *sender) locate(ctx context.Context, channel string) *redis.Client {
	if s.mapped.Load() {
		node, _ := s.nodeFor(ctx, channel)
		return node
	}
	node, err := invoke.Await(ctx, func() (*redis.Client, error) { return s.nodeFor(ctx, channel) })
	s.mapped.CompareAndSwap(false, err == nil)
	return node
}

// attempt sends a batch once, and leaves in it the calls that surely did not
// happen and may yet.
func (s *sender) attempt(b *batch.Batch[publication]) error {
	ctx := context.Background()
	byNode := map[*redis.Client][]*call{}
	for rest := b.Pending; len(rest) > 0; {
		node, err := s.nodeFor(ctx, rest[0].Item.channel)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnreachable, err)
		}
		n := 1
		for n < len(rest) && (!s.spreads() || rest[n].Item.channel == rest[0].Item.channel) {
			n++
		}
		byNode[node], rest = append(byNode[node], rest[:n]...), rest[n:]
	}

	var cause error
	b.Pending = nil
	for node, calls := range byNode {
		if err := s.pipeline(ctx, node, calls); err != nil {
			if topology.Transient(err) {
				s.faults.Add(1)
				s.topology.Refresh()
			}
			again, err := s.sortOut(calls)
			b.Pending, cause = append(b.Pending, again...), cmp.Or(cause, err)
		}
	}
	if cause != nil {
		return fmt.Errorf("%w: %w", errUnreachable, cause)
	}
	return nil
}

// pipeline makes one round trip, stores each call's result, and returns the
// first error.
func (s *sender) pipeline(ctx context.Context, node *redis.Client, calls []*call) error {
	var verb any = "publish" // as go-redis takes it, converted once
	if s.sharded {
		verb = "spublish"
	}
	args, cmds := make([]any, 0, 3*len(calls)), make([]redis.Cmder, len(calls))
	for i, c := range calls {
		args = append(args, verb, &c.Item.channel, c.Item.data)
		cmds[i] = topology.Once(ctx, args[3*i:]...)
	}
	pipe := topology.Bounded(node).Pipeline()
	_ = pipe.BatchProcess(ctx, cmds...)
	_, err := pipe.Exec(ctx)
	for i, c := range calls {
		cmd := cmds[i].(topology.OnceCmd)
		var answered bool
		if c.Item.receivers, answered = cmd.Val().(int64); !answered {
			c.Err = cmp.Or(cmd.Err(), err)
		}
	}
	return err
}

// sortOut explains the errors of a round trip, and returns the calls to send
// again with the reason. One that a later message has overtaken is not among
// them, as that would break its channel's order.
func (s *sender) sortOut(calls []*call) (again []*call, cause error) {
	overtaken := map[string]bool{}
	for _, c := range slices.Backward(calls) {
		switch {
		case c.Err == nil:
			overtaken[c.Item.channel] = true
		case !topology.Unsent(c.Err):
			overtaken[c.Item.channel] = true
			c.Err = fmt.Errorf("%w: %w", redisbus.ErrOutcomeUnknown, c.Err)
		case topology.Transient(c.Err) && !overtaken[c.Item.channel]:
			again, cause, c.Err = append(again, c), c.Err, nil
		case s.sharded:
			c.Err = subscriber.ExplainShardError(c.Err)
		}
	}
	slices.Reverse(again)
	return again, cause
}

func (s *sender) subscribers(ctx context.Context, channel string) (total int64, err error) {
	nodes, err := s.topology.Nodes(ctx)
	if err != nil {
		return 0, err
	}
	count := (*redis.Client).PubSubNumSub
	if s.sharded {
		count = (*redis.Client).PubSubShardNumSub
	}
	down := 0
	for _, node := range nodes {
		counts, err := count(topology.Bounded(node), ctx, channel).Result()
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" && down < len(nodes)-1 {
			down++ // a Cluster lists a dead node until an operator removes it
			continue
		}
		if err != nil && s.sharded {
			err = subscriber.ExplainShardError(err)
		}
		if err != nil {
			return 0, err
		}
		total += counts[channel]
	}
	return total, nil
}
