package redistest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// clusterNodeConfig keeps each replica with its shard, and always eligible.
const clusterNodeConfig = dataNodeConfig + `
cluster-enabled yes
cluster-announce-ip ` + loopback + `
cluster-node-timeout 2000
cluster-replica-validity-factor 0
cluster-allow-replica-migration no
`

// Cluster is a Redis Cluster that declares a node failed after two seconds.
type Cluster struct {
	Nodes []*Server // the first masters in slot order, their replicas, then added masters

	t       TB
	args    []string
	shardOf map[*Server]*Server // a shard is known by its first master
}

// StartCluster starts a cluster with the slots spread evenly, and waits until it
// is ready to fail over. That takes the two seconds for which a new master
// refuses writes. The args go to every node.
func StartCluster(t TB, masters, replicasEach int, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, args: args, shardOf: map[*Server]*Server{}}
	for i := range masters {
		addSlots := []any{"CLUSTER", "ADDSLOTS"}
		for slot := i * slotCount / masters; slot < (i+1)*slotCount/masters; slot++ {
			addSlots = append(addSlots, slot)
		}
		c.addNode().do(addSlots...)
	}
	for i := range masters * replicasEach {
		c.shardOf[c.addNode()] = c.Nodes[i%masters]
	}
	for _, replica := range c.Nodes[masters:] {
		id := c.shardOf[replica].nodeID()
		await(t, replica.Addr+" to meet its master", func() error {
			return replica.admin.ClusterReplicate(context.Background(), id).Err()
		})
	}
	c.AwaitSettled()
	return c
}

// addNode starts a master with no slots. A distinct epoch and an introduction to
// every node spare the cluster rounds of gossip.
func (c *Cluster) addNode() *Server {
	c.t.Helper()
	node := newServer(c.t, c.args)
	node.boot(clusterNodeConfig + fmt.Sprintf("masterauth %q\n", node.password()))
	node.do("CLUSTER", "SET-CONFIG-EPOCH", len(c.Nodes)+1)
	for _, peer := range running(c.Nodes) {
		node.do("CLUSTER", "MEET", loopback, peer.port)
	}
	c.Nodes = append(c.Nodes, node)
	c.shardOf[node] = node
	return node
}

// AddMaster adds a master that owns no slot until [Cluster.MoveSlot] gives it one.
func (c *Cluster) AddMaster() *Server {
	c.t.Helper()
	master := c.addNode()
	c.AwaitSettled()
	return master
}

// Addrs returns the address of every node.
func (c *Cluster) Addrs() []string { return addrs(c.Nodes) }

// Client returns a new cluster client with go-redis's defaults, closed at cleanup.
func (c *Cluster) Client(tweaks ...func(*redis.ClusterOptions)) *redis.ClusterClient {
	opts := &redis.ClusterOptions{Addrs: c.Addrs()}
	return closeAtCleanup(c.t, redis.NewClusterClient(tweaked(opts, tweaks)))
}

// Masters returns the running masters, with or without slots, in the order of Nodes.
func (c *Cluster) Masters() []*Server {
	c.t.Helper()
	return slices.DeleteFunc(running(c.Nodes), func(node *Server) bool { return !node.isMaster() })
}

// MasterFor returns the node that every running node names as key's owner.
func (c *Cluster) MasterFor(key string) (master *Server) {
	c.t.Helper()
	slot := c.slotOf(key)
	await(c.t, "the nodes to agree on the owner of "+key, func() (err error) {
		master, err = c.owner(func(r redis.ClusterSlot) bool { return r.Start <= slot && slot <= r.End })
		return err
	})
	return master
}

// Failover has a replica of master take over in a planned failover, and returns
// it once every running node agrees.
func (c *Cluster) Failover(master *Server) *Server {
	c.t.Helper()
	replicas := c.runningPeers(master)
	if len(replicas) == 0 {
		c.t.Fatalf("redistest: %s has no running replica", master.Addr)
	}
	heir := replicas[0]
	master.awaitReplica(heir)
	// A replica gives up after five seconds without the votes, which masters
	// withhold for a while after the last failover.
	await(c.t, heir.Addr+" to take over", func() error {
		if err := heir.admin.ClusterFailover(context.Background()).Err(); err != nil && !heir.isMaster() {
			return err
		}
		return poll(6*time.Second, func() error {
			if !heir.isMaster() {
				return errors.New("it is still a replica")
			}
			return nil
		})
	})
	return c.AwaitNewMaster(master)
}

// AwaitNewMaster waits until every running node names one of old's replicas in
// its place and serves requests, and returns that replica.
func (c *Cluster) AwaitNewMaster(old *Server) (master *Server) {
	c.t.Helper()
	heirs := addrs(c.runningPeers(old))
	await(c.t, "a replica to replace "+old.Addr, func() (err error) {
		master, err = c.owner(func(r redis.ClusterSlot) bool { return slices.Contains(heirs, r.Nodes[0].Addr) })
		return errors.Join(err, c.checkEach((*Server).checkClusterUp))
	})
	return master
}

// AwaitSettled waits until the running nodes serve requests, know each other as
// healthy and agree on the slots, and every running replica follows its master.
// The cluster can then fail over again.
func (c *Cluster) AwaitSettled() {
	c.t.Helper()
	await(c.t, "the cluster to settle", func() error { return c.checkEach((*Server).checkClusterUp) })
	await(c.t, "the nodes to agree", c.checkViews)
	for _, master := range c.Masters() {
		for _, replica := range c.runningPeers(master) {
			master.awaitReplica(replica)
		}
	}
	await(c.t, "the replicas to be listed", func() error { return c.checkEach(c.checkReplicasListed) })
}

// runningPeers returns the other running nodes of node's shard.
func (c *Cluster) runningPeers(node *Server) []*Server {
	return slices.DeleteFunc(running(c.Nodes), func(peer *Server) bool {
		return peer == node || c.shardOf[peer] != c.shardOf[node]
	})
}

func (c *Cluster) slotOf(key string) int {
	c.t.Helper()
	slot, err := running(c.Nodes)[0].admin.ClusterKeySlot(context.Background(), key).Result()
	must(c.t, err, "CLUSTER KEYSLOT")
	return int(slot)
}

func (s *Server) nodeID() string {
	s.t.Helper()
	id, err := s.admin.Do(context.Background(), "CLUSTER", "MYID").Text()
	must(s.t, err, "CLUSTER MYID")
	return id
}

func (s *Server) isMaster() bool {
	s.t.Helper()
	var info string
	await(s.t, "the role of "+s.Addr, func() (err error) {
		info, err = s.admin.Info(context.Background(), "replication").Result()
		return err
	})
	return strings.Contains(info, "role:master")
}
