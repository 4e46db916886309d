package keyspace

import (
	"slices"
	"strings"
)

// flags is a value of notify-keyspace-events: one letter a flag.
type flags string

const (
	// allClasses is what the flag A stands for, of the classes that every
	// server has.
	allClasses flags = "g$lshzxet"
	// hiddenByA are not part of A, yet CONFIG GET leaves them out beside it.
	hiddenByA flags = "noc"
)

// classes has the flag that turns on each known type.
var classes = map[flags][]EventType{
	"g": {Del, Expire, Persist, RenameFrom, RenameTo, MoveFrom, MoveTo, CopyTo, Restore},
	"$": {Set, SetRange, IncrBy, IncrByFloat, Append},
	"l": {LPush, RPush, LPop, RPop, LInsert, LSet, LRem, LTrim},
	"s": {SAdd, SRem, SPop},
	"h": {HSet, HDel, HIncrBy, HExpire, HExpired},
	"z": {ZAdd, ZIncr, ZRem},
	"t": {XAdd, XDel, XTrim},
	"x": {Expired},
	"e": {Evicted},
	"m": {KeyMiss},
	"n": {NewKey},
	"o": {Overwritten},
	"c": {TypeChanged},
}

// classesOf returns the flags that types need. An unknown type may be in any
// class, and no types means all.
func classesOf(types []EventType) (needed flags) {
	if len(types) == 0 {
		return allClasses
	}
	for _, t := range types {
		needed = needed.plus(classOf(t))
	}
	return needed
}

func classOf(t EventType) flags {
	for class, types := range classes {
		if slices.Contains(types, t) {
			return class
		}
	}
	return allClasses
}

func (f flags) has(other flags) bool { return other.minus(f) == "" }

func (f flags) plus(other flags) flags { return f + other.minus(f) }

func (f flags) shared(other flags) flags { return f.minus(f.minus(other)) }

// minus returns the flags of f that other does not turn on.
func (f flags) minus(other flags) flags {
	on := strings.Replace(string(other), "A", "A"+string(allClasses), 1)
	return flags(strings.Map(func(flag rune) rune {
		if strings.ContainsRune(on, flag) {
			return -1
		}
		return flag
	}, string(f)))
}

// short writes A for the classes that it stands for, if f has them all.
func (f flags) short() flags {
	if f.has(allClasses) {
		return f.minus("A") + "A"
	}
	return f
}
