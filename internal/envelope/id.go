package envelope

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
)

var (
	processID = strings.ToLower(rand.Text()[:13]) // 65 random bits
	lastID    atomic.Uint64
)

// NewID returns an ID that no other call in any process returns. It is short,
// since every job stores one, and needs no escaping.
func NewID() string {
	id := append(make([]byte, 0, 32), processID...)
	return string(strconv.AppendUint(id, lastID.Add(1), 36))
}
