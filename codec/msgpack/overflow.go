package msgpack

import (
	"errors"
	"math"
)

const uint64Marker = 0xcf

// checkOverflow returns an error if an integer in data turned negative in v.
// The decoder checks every range but that of a uint64 stored in a signed type.
func checkOverflow(data []byte, v any) error {
	if !mayExceedInt64(data) {
		return nil
	}
	reencoded, err := marshal(v)
	if err != nil {
		return err
	}
	var sentTree, keptTree any
	if err := errors.Join(decode(data, &sentTree), decode(reencoded, &keptTree)); err != nil {
		return err
	}
	sent, kept := integers{}, integers{}
	sent.collect(sentTree)
	kept.collect(keptTree)
	for n, count := range kept {
		if n.negative && count > sent[n] && sent[integer{bits: n.bits}] > 0 {
			return errors.New("msgpack: an integer is too large for its signed type")
		}
	}
	return nil
}

func mayExceedInt64(data []byte) bool {
	for i := range len(data) - 8 {
		if data[i] == uint64Marker && data[i+1] > math.MaxInt8 {
			return true
		}
	}
	return false
}

type integer struct {
	bits     uint64
	negative bool
}

// integers counts the occurrences of each integer.
type integers map[integer]int

func (counts integers) collect(node any) {
	switch node := node.(type) {
	case int64:
		counts[integer{bits: uint64(node), negative: node < 0}]++
	case uint64:
		counts[integer{bits: node}]++
	case []any:
		for _, element := range node {
			counts.collect(element)
		}
	case map[any]any:
		for key, value := range node {
			counts.collect(key)
			counts.collect(value)
		}
	}
}
