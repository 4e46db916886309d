package subscriber

import "github.com/redis/go-redis/v9"

// miniredisHello is how miniredis names itself in its reply to the HELLO that
// go-redis opens each connection with.
const miniredisHello = "server\r\n$9\r\nminiredis\r\n"

// separatePatterns gives each pattern a different conn from now on, because
// miniredis sends a connection one message however many of its patterns match.
func (h *Hub) separatePatterns() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.patternsApart {
		return
	}
	h.patternsApart = true
	var patterns []*route
	for _, r := range h.routes {
		if r.name.Kind == Pattern {
			patterns = append(patterns, r)
			h.place(r, nil)
		}
	}
	for _, r := range patterns {
		h.place(r, h.nodesFor(r))
	}
}

// placeFor returns the place on node for a new feed of r.
func (h *Hub) placeFor(r *route, node *redis.Client) place {
	at := place{node: node, sharded: r.name.Kind == Shard, owner: r.owner}
	for h.patternsApart && r.name.Kind == Pattern && h.hasPattern(at) {
		at.lane++
	}
	return at
}

func (h *Hub) hasPattern(at place) bool {
	if c := h.conns[at]; c != nil {
		for name := range c.feeds {
			if name.Kind == Pattern {
				return true
			}
		}
	}
	return false
}
