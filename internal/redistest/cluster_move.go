package redistest

import (
	"context"
	"math"
)

// MoveSlot migrates key's slot, with all its keys, to another master, and waits
// until every running node agrees.
func (c *Cluster) MoveSlot(key string, to *Server) {
	c.t.Helper()
	c.BeginMove(key, to)()
}

// BeginMove starts to migrate key's slot and stops after half of its keys,
// rounded up, so that clients meet ASK and TRYAGAIN until finish is called.
func (c *Cluster) BeginMove(key string, to *Server) (finish func()) {
	c.t.Helper()
	slot, from := c.slotOf(key), c.MasterFor(key)
	if from == to {
		c.t.Fatalf("redistest: %s already owns %q", to.Addr, key)
	}
	toID := to.nodeID()
	to.do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.nodeID())
	from.do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
	keys := from.keysIn(slot)
	from.migrate(keys[:(len(keys)+1)/2], to)

	return func() {
		c.t.Helper()
		for keys := from.keysIn(slot); len(keys) > 0; keys = from.keysIn(slot) {
			from.migrate(keys, to)
		}
		// The new owner comes first, or the two would redirect to each other.
		to.do("CLUSTER", "SETSLOT", slot, "NODE", toID)
		from.do("CLUSTER", "SETSLOT", slot, "NODE", toID)
		Eventually(c.t, to.Addr+" to own "+key, func() bool { return c.MasterFor(key) == to })
	}
}

func (s *Server) keysIn(slot int) []string {
	s.t.Helper()
	keys, err := s.admin.ClusterGetKeysInSlot(context.Background(), slot, math.MaxInt16).Result()
	must(s.t, err, "CLUSTER GETKEYSINSLOT")
	return keys
}

func (s *Server) migrate(keys []string, to *Server) {
	s.t.Helper()
	if len(keys) == 0 {
		return
	}
	args := []any{"MIGRATE", loopback, to.port, "", 0, patience.Milliseconds()}
	if password := to.password(); password != "" {
		args = append(args, "AUTH", password)
	}
	args = append(args, "KEYS")
	for _, key := range keys {
		args = append(args, key)
	}
	s.do(args...)
}
