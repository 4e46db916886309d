package topology

import (
	"context"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// everySlot is how many numbers, counting from 0, it takes to hash to all slots.
const everySlot = 109758

// Owners is Masters without those that have no slot. go-redis goes on listing
// a dead master after its replica has taken over.
func (t Topology) Owners(ctx context.Context) ([]*redis.Client, error) {
	masters, err := t.Masters(ctx)
	return slices.DeleteFunc(masters, func(node *redis.Client) bool { return t.TagOn(ctx, node) == "" }), err
}

// TagOn returns a hash tag that puts a key on node, or "" if it has no slot.
// go-redis shows its slot map only key by key.
func (t Topology) TagOn(ctx context.Context, node *redis.Client) string {
	for n := range everySlot {
		tag := strconv.Itoa(n)
		if owner, err := t.NodeFor(ctx, tag); err != nil {
			break
		} else if owner == node {
			return tag
		}
	}
	return ""
}
