package sentinel

import (
	"net"
	"strconv"
	"strings"
)

// EventType is Sentinel's own name for an event. Types that have no constant
// here are delivered too.
type EventType string

// The change of master, and what sentinels see of an instance.
const (
	SwitchMaster EventType = "+switch-master"
	SDown        EventType = "+sdown" // this sentinel finds the instance down
	SDownCleared EventType = "-sdown"
	ODown        EventType = "+odown" // a quorum finds the master down
	ODownCleared EventType = "-odown"
	NewReplica   EventType = "+slave"
	NewSentinel  EventType = "+sentinel"
	Reboot       EventType = "+reboot"
	Tilt         EventType = "+tilt" // the sentinel distrusts its clock, and does not act
	TiltCleared  EventType = "-tilt"
)

// The steps of a failover, in order. Most come from its leader alone.
const (
	NewEpoch            EventType = "+new-epoch"
	TryFailover         EventType = "+try-failover"
	VoteForLeader       EventType = "+vote-for-leader"
	ElectedLeader       EventType = "+elected-leader"
	SelectedReplica     EventType = "+selected-slave"
	PromotedReplica     EventType = "+promoted-slave"
	ReplicaReconfigured EventType = "+slave-reconf-done"
	FailoverEnd         EventType = "+failover-end"
	ConvertToReplica    EventType = "+convert-to-slave" // the old master is demoted
)

// Role is the part that an instance plays.
type Role string

// The roles, as Sentinel writes them.
const (
	RoleMaster   Role = "master"
	RoleReplica  Role = "slave"
	RoleSentinel Role = "sentinel"
)

// Event is something that a sentinel saw or did. Addresses are host:port.
// Fields that an event does not have are empty.
type Event struct {
	Type EventType
	// Sentinel is the one that told, as it was given to Watch.
	Sentinel string
	// Master is the name of the master concerned.
	Master string
	// Role and Addr are those of the instance concerned. In a SwitchMaster
	// they are the new master's.
	Role Role
	Addr string
	// OldAddr is the master that a SwitchMaster replaces. It equals Addr if the
	// master moved away and back while the Watcher was cut off.
	OldAddr string
	// Detail is what follows the instance, such as "#quorum 2/2".
	Detail string
	// Raw is the payload. It is empty in a SwitchMaster, which is derived from
	// the sentinels' state.
	Raw string
}

// parseEvent reads the usual form of a payload, and leaves any other raw:
//
//	<role> <name> <host> <port> [@ <master> <host> <port>] [detail]
func parseEvent(channel, payload string) Event {
	raw := Event{Type: EventType(channel), Raw: payload}
	words := strings.Split(payload, " ")
	if len(words) < 4 {
		return raw
	}
	e, rest := raw, words[4:]
	switch e.Role, e.Addr = Role(words[0]), address(words[2], words[3]); {
	case e.Addr == "":
		return raw
	case e.Role == RoleMaster:
		e.Master = words[1]
	case (e.Role == RoleReplica || e.Role == RoleSentinel) && len(rest) >= 4 && rest[0] == "@":
		e.Master, rest = rest[1], rest[4:]
	default:
		return raw
	}
	e.Detail = strings.Join(rest, " ")
	return e
}

// address joins a host and a port, or returns "" if they are not such.
func address(host, port string) string {
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}
