package keyspace

import (
	"strconv"
	"strings"
)

// Event is something that happened to a key. Redis does not send the value.
type Event struct {
	Key  string
	Type EventType
	DB   int
	// Node is the address of the server where it happened.
	Node string
}

// EventType is Redis's own name for an event, which is not always the name of
// the command. Types that have no constant here are delivered too.
type EventType string

// Events of any kind of key.
const (
	Del        EventType = "del" // also UNLINK, and a collection that became empty
	Expire     EventType = "expire"
	Persist    EventType = "persist"
	RenameFrom EventType = "rename_from"
	RenameTo   EventType = "rename_to"
	MoveFrom   EventType = "move_from"
	MoveTo     EventType = "move_to"
	CopyTo     EventType = "copy_to"
	Restore    EventType = "restore"
	Expired    EventType = "expired" // when Redis removes the key, which can be late
	Evicted    EventType = "evicted"
)

// Events that a Watcher asks Redis for only if Config.Events names them.
const (
	KeyMiss     EventType = "keymiss"
	NewKey      EventType = "new"          // from Redis 7.0
	Overwritten EventType = "overwritten"  // in Redis 8.8, and not in 7.0 or Valkey
	TypeChanged EventType = "type_changed" // in Redis 8.8, and not in 7.0 or Valkey
)

// Events of strings, lists, sets, hashes, sorted sets and streams.
const (
	Set         EventType = "set"
	SetRange    EventType = "setrange"
	IncrBy      EventType = "incrby" // also INCR, DECR and DECRBY
	IncrByFloat EventType = "incrbyfloat"
	Append      EventType = "append"

	LPush   EventType = "lpush"
	RPush   EventType = "rpush"
	LPop    EventType = "lpop"
	RPop    EventType = "rpop"
	LInsert EventType = "linsert"
	LSet    EventType = "lset"
	LRem    EventType = "lrem"
	LTrim   EventType = "ltrim"

	SAdd EventType = "sadd"
	SRem EventType = "srem"
	SPop EventType = "spop"

	HSet     EventType = "hset"
	HDel     EventType = "hdel"
	HIncrBy  EventType = "hincrby"
	HExpire  EventType = "hexpire"
	HExpired EventType = "hexpired"

	ZAdd  EventType = "zadd"
	ZIncr EventType = "zincr"
	ZRem  EventType = "zrem"

	XAdd  EventType = "xadd"
	XDel  EventType = "xdel"
	XTrim EventType = "xtrim"
)

// selector is the flag that turns on one of the two forms of a notification.
type selector string

const (
	byKey  selector = "K" // the channel has the key, and the payload the type
	byType selector = "E" // the other way round
)

// channel returns the channel of a key or a type. db may be a glob.
func (s selector) channel(db, subject string) string {
	if s == byKey {
		return "__keyspace@" + db + "__:" + subject
	}
	return "__keyevent@" + db + "__:" + subject
}

// parseEvent reads a notification of either form.
func parseEvent(channel, payload string) (e Event, ok bool) {
	head, subject, cut := strings.Cut(channel, "__:")
	form, number, _ := strings.Cut(head, "@")
	db, err := strconv.ParseUint(number, 10, 31)
	switch {
	case !cut || err != nil:
	case form == "__keyspace":
		return Event{Key: subject, Type: EventType(payload), DB: int(db)}, true
	case form == "__keyevent":
		return Event{Key: payload, Type: EventType(subject), DB: int(db)}, true
	}
	return Event{}, false
}
