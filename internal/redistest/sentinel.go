package redistest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Sentinel is a master, its replicas, and three sentinels with a quorum of two,
// which declare a node down after two seconds.
type Sentinel struct {
	MasterName string
	Sentinels  []*Server
	Nodes      []*Server // the first master, then its replicas

	t TB
}

// StartSentinel starts a deployment and waits until it is ready to fail over.
// The args go to every data node.
func StartSentinel(t TB, replicas int, args ...string) *Sentinel {
	t.Helper()
	s := &Sentinel{MasterName: "mymaster", Nodes: []*Server{Start(t, args...)}, t: t}
	for range replicas {
		s.Nodes = append(s.Nodes, s.Nodes[0].AddReplica(args...))
	}
	for range 3 {
		s.Sentinels = append(s.Sentinels, newServer(t, []string{"--sentinel"}))
	}
	for _, sentinel := range s.Sentinels {
		sentinel.boot(s.config(sentinel))
	}
	s.AwaitSettled()
	return s
}

// config tells a sentinel of its peers and the replicas, which it would take
// seconds to discover.
func (s *Sentinel) config(self *Server) string {
	var config strings.Builder
	set := func(option string, values ...any) {
		fmt.Fprintln(&config, append([]any{"sentinel", option, s.MasterName}, values...)...)
	}
	runID := func(sentinel *Server) string { return fmt.Sprintf("%040d", sentinel.port) }

	fmt.Fprintln(&config, "sentinel myid", runID(self))
	set("monitor", loopback, s.Nodes[0].port, 2)
	set("down-after-milliseconds", 2000)
	set("failover-timeout", 5000)
	set("parallel-syncs", len(s.Nodes))
	if password := s.Nodes[0].password(); password != "" {
		set("auth-pass", password)
	}
	for _, replica := range s.Nodes[1:] {
		set("known-replica", loopback, replica.port)
	}
	for _, peer := range s.Sentinels {
		if peer != self {
			set("known-sentinel", loopback, peer.port, runID(peer))
		}
	}
	return config.String()
}

// Addrs returns the sentinels' addresses.
func (s *Sentinel) Addrs() []string { return addrs(s.Sentinels) }

// Client returns a new failover client with go-redis's defaults, closed at cleanup.
func (s *Sentinel) Client(tweaks ...func(*redis.FailoverOptions)) *redis.Client {
	opts := &redis.FailoverOptions{MasterName: s.MasterName, SentinelAddrs: s.Addrs()}
	return closeAtCleanup(s.t, redis.NewFailoverClient(tweaked(opts, tweaks)))
}

// Master returns the node that every running sentinel names as the master.
func (s *Sentinel) Master() *Server {
	s.t.Helper()
	return s.AwaitNewMaster(nil)
}

// Failover asks for a planned failover, and returns the new master once it is
// announced. The old one takes writes until Sentinel demotes it, about ten
// seconds later.
func (s *Sentinel) Failover() *Server {
	s.t.Helper()
	old := s.Master()
	await(s.t, "a sentinel to accept the failover", func() error {
		return running(s.Sentinels)[0].admin.Do(context.Background(), "SENTINEL", "FAILOVER", s.MasterName).Err()
	})
	return s.AwaitNewMaster(old)
}

// AwaitNewMaster waits until every running sentinel names the same master,
// other than old, and returns it.
func (s *Sentinel) AwaitNewMaster(old *Server) (master *Server) {
	s.t.Helper()
	await(s.t, "the sentinels to name a master", func() (err error) {
		master, err = consensus(s.Sentinels, s.Nodes, func(sentinel *Server) (string, error) {
			hostPort, err := sentinel.admin.Do(context.Background(), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", s.MasterName).StringSlice()
			return strings.Join(hostPort, ":"), err
		})
		if err == nil && master == old {
			return fmt.Errorf("it is still %s", old.Addr)
		}
		return err
	})
	return master
}

// AwaitSettled waits until every running node follows the master, and every
// running sentinel knows so. The deployment can then fail over again.
func (s *Sentinel) AwaitSettled() {
	s.t.Helper()
	master := s.Master()
	replicas := slices.DeleteFunc(running(s.Nodes), func(node *Server) bool { return node == master })
	for _, replica := range replicas {
		master.awaitReplica(replica)
	}
	for _, sentinel := range running(s.Sentinels) {
		await(s.t, "sentinel "+sentinel.Addr+" to settle", func() error {
			return s.checkView(sentinel, master, replicas)
		})
	}
}

// checkView returns nil if sentinel sees the master, the replicas and its
// running peers, all healthy.
func (s *Sentinel) checkView(sentinel, master *Server, replicas []*Server) error {
	peers := slices.DeleteFunc(running(s.Sentinels), func(peer *Server) bool { return peer == sentinel })
	for _, want := range []struct {
		query   []any
		servers []*Server
		role    string
	}{
		{[]any{"SENTINEL", "MASTERS"}, []*Server{master}, "master"},
		{[]any{"SENTINEL", "REPLICAS", s.MasterName}, replicas, "slave"},
		{[]any{"SENTINEL", "SENTINELS", s.MasterName}, peers, "sentinel"},
	} {
		known := redis.NewMapStringStringSliceCmd(context.Background(), want.query...)
		if err := sentinel.admin.Process(context.Background(), known); err != nil {
			return err
		}
		for _, server := range want.servers {
			if !slices.ContainsFunc(known.Val(), func(instance map[string]string) bool {
				return instance["ip"]+":"+instance["port"] == server.Addr && isHealthy(instance, want.role)
			}) {
				return fmt.Errorf("%s is not a healthy %s in %v", server.Addr, want.role, known.Val())
			}
		}
	}
	return nil
}

// isHealthy reports whether a sentinel's record of an instance shows its role
// and no trouble. Valkey keeps a peer's last vote, master_down, after a failover.
func isHealthy(instance map[string]string, role string) bool {
	return strings.TrimSuffix(instance["flags"], ",master_down") == role &&
		(role != "slave" || instance["master-link-status"] == "ok")
}
