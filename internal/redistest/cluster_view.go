package redistest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// owner returns the master that every running node names for the first range of
// slots that matches.
func (c *Cluster) owner(matches func(redis.ClusterSlot) bool) (*Server, error) {
	return consensus(c.Nodes, c.Nodes, func(node *Server) (string, error) {
		ranges, err := node.slotRanges()
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(ranges, matches); i >= 0 {
			return ranges[i].Nodes[0].Addr, nil
		}
		return "", fmt.Errorf("not among %v", ranges)
	})
}

func (s *Server) slotRanges() ([]redis.ClusterSlot, error) {
	return s.admin.ClusterSlots(context.Background()).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
}

// checkEach returns the first error that check finds with a running node.
func (c *Cluster) checkEach(check func(*Server) error) error {
	for _, node := range running(c.Nodes) {
		if err := check(node); err != nil {
			return fmt.Errorf("%s: %w", node.Addr, err)
		}
	}
	return nil
}

func (s *Server) checkClusterUp() error {
	info, err := s.admin.ClusterInfo(context.Background()).Result()
	if err == nil && !strings.Contains(info, "cluster_state:ok") {
		return errors.New("the cluster is down")
	}
	return err
}

// checkViews returns nil if all running nodes have the same view of each other.
func (c *Cluster) checkViews() error {
	var first []string
	return c.checkEach(func(node *Server) error {
		view, err := c.view(node)
		if first == nil {
			first = view
		}
		if err == nil && !slices.Equal(view, first) {
			return fmt.Errorf("it sees %q, and another %q", view, first)
		}
		return err
	})
}

// view returns the master and the slots of each running node, as observer knows
// them. It fails unless observer takes them all to be healthy.
func (c *Cluster) view(observer *Server) ([]string, error) {
	table, err := observer.admin.ClusterNodes(context.Background()).Result()
	if err != nil {
		return nil, err
	}
	healthy := map[string]string{}
	for line := range strings.Lines(table) {
		// id, address@bus, flags, master's id, ping, pong, epoch, link, slots...
		fields := strings.Fields(line)
		addr, _, _ := strings.Cut(fields[1], "@")
		role := strings.TrimPrefix(fields[2], "myself,")
		if (role == "master" || role == "slave") && fields[7] == "connected" {
			slots := slices.DeleteFunc(fields[8:], func(s string) bool { return s[0] == '[' }) // in migration
			healthy[addr] = fmt.Sprint(addr, " ", fields[3], " ", slots)
		}
	}
	var view []string
	for _, node := range running(c.Nodes) {
		entry, ok := healthy[node.Addr]
		if !ok {
			return nil, fmt.Errorf("%s is not healthy in\n%s", node.Addr, table)
		}
		view = append(view, entry)
	}
	return view, nil
}

// checkReplicasListed returns nil if observer tells clients of every running
// replica, which it does only after hearing that the replica has data.
func (c *Cluster) checkReplicasListed(observer *Server) error {
	ranges, err := observer.slotRanges()
	if err != nil {
		return err
	}
	for _, r := range ranges {
		master := c.Nodes[slices.Index(c.Addrs(), r.Nodes[0].Addr)]
		for _, replica := range c.runningPeers(master) {
			if !slices.ContainsFunc(r.Nodes, func(n redis.ClusterNode) bool { return n.Addr == replica.Addr }) {
				return fmt.Errorf("%s is missing from %v", replica.Addr, r)
			}
		}
	}
	return nil
}
