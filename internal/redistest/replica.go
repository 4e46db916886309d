package redistest

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

var (
	masterOffsetField  = regexp.MustCompile(`master_repl_offset:(\d+)`)
	onlineReplicaField = regexp.MustCompile(`port=(\d+),state=online,offset=(\d+)`)
)

// AddReplica starts a replica of s, and waits until it is online and answers
// its master's WAIT.
func (s *Server) AddReplica(args ...string) *Server {
	s.t.Helper()
	replica := newServer(s.t, args)
	config := dataNodeConfig + fmt.Sprintf("replicaof %s %d\nmasterauth %q\n", loopback, s.port, s.password())
	if s.tls != nil {
		config += replica.useTLS(s.tls, s.certDir)
	}
	replica.boot(config)
	s.awaitReplica(replica)
	return replica
}

// awaitReplica waits until replica acknowledges something that s streamed after
// it came online. Being online is not enough: the stream may start a second later.
func (s *Server) awaitReplica(replica *Server) {
	s.t.Helper()
	var target int64
	await(s.t, replica.Addr+" to replicate "+s.Addr, func() error {
		written, acknowledged, err := s.offsets(replica)
		switch {
		case err != nil:
			target = 0
			return err
		case target == 0:
			target = written + 1
		}
		if acknowledged < target {
			return fmt.Errorf("it has acknowledged %d bytes of %d", acknowledged, target)
		}
		return nil
	})
}

// offsets returns the length of s's replication stream, and how much of it an
// online replica has acknowledged.
func (s *Server) offsets(replica *Server) (written, acknowledged int64, err error) {
	ctx := context.Background()
	// A WAIT that blocks asks the replicas for their offsets. That lengthens the
	// stream without a write, which a test could notice.
	if err := s.admin.Wait(ctx, math.MaxInt16, time.Millisecond).Err(); err != nil {
		return 0, 0, err
	}
	info, err := s.admin.Info(ctx, "replication").Result()
	if err != nil {
		return 0, 0, err
	}
	for _, online := range onlineReplicaField.FindAllStringSubmatch(info, -1) {
		if online[1] == strconv.Itoa(replica.port) {
			written, _ = strconv.ParseInt(masterOffsetField.FindStringSubmatch(info)[1], 10, 64)
			acknowledged, _ = strconv.ParseInt(online[2], 10, 64)
			return written, acknowledged, nil
		}
	}
	return 0, 0, fmt.Errorf("it is not online:\n%s", info)
}
