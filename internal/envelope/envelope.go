// Package envelope is the wire format of a job, and of a pub/sub message that
// has headers: one line of text, then the payload untouched.
//
//	\x1erb1 <id> <sent at, Unix ms>[ <field>=<value>]...\n<payload>
//
// IDs, values and header names are escaped as in a URL query. Bytes that do
// not start with "\x1erb" are a bare payload.
package envelope

import (
	"bytes"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/redisbus/redisbus"
)

const (
	magic   = "\x1erb"
	version = magic + "1 "

	// MaxHeader is the longest header line that Encode writes, in bytes.
	MaxHeader = 64 << 10
)

// Header is what travels ahead of a payload. Zero fields are not written.
type Header struct {
	ID      string
	SentAt  time.Time
	Key     string
	Headers map[string]string

	Delay  time.Duration // do not run until this long after Redis accepts the job
	Due    time.Time     // do not run until this time on Redis's clock
	Unique time.Duration // the ID is on record, and stays there this long after the job ends
	Shared bool          // that record is a fan-out's, not the queue's

	// Scripts write these as a job is tried.
	Tries   int
	Crashes int
	Error   string
}

// Meta returns what a handler is told about a message from source.
func (h *Header) Meta(source string) redisbus.Meta {
	return redisbus.Meta{ID: h.ID, Source: source, Key: h.Key, Headers: h.Headers, SentAt: h.SentAt, DueAt: h.Due, Attempt: h.Tries + 1}
}

// LooksFramed reports whether a payload sent bare would be taken for a header.
func LooksFramed(payload []byte) bool {
	return bytes.HasPrefix(payload, []byte(magic))
}

// Escape returns an ID or a value as it stands in a header.
func Escape(s string) string {
	return url.QueryEscape(s)
}

// Encode returns the header and a copy of the payload. Times are rounded up to
// the millisecond where rounding down could make a job early.
func Encode(h *Header, payload []byte) ([]byte, error) {
	line := append(make([]byte, 0, 256), version...)
	line = append(append(line, Escape(h.ID)...), ' ')
	line = strconv.AppendInt(line, max(h.SentAt.UnixMilli(), 0), 10)
	if h.Key != "" {
		line = append(append(line, " key="...), Escape(h.Key)...)
	}
	line = appendNumber(line, " delay=", Millis(h.Delay))
	if !h.Due.IsZero() {
		line = appendNumber(line, " due=", h.Due.Add(time.Millisecond-1).UnixMilli())
	}
	line = appendNumber(line, " unique=", Millis(h.Unique))
	if h.Shared {
		line = append(line, " shared=1"...)
	}
	for name, value := range h.Headers {
		line = append(append(line, " h."...), Escape(name)...)
		line = append(append(line, '='), Escape(value)...)
	}
	if len(line) > MaxHeader {
		return nil, fmt.Errorf("%w: the ID, key and headers take %d bytes and the limit is %d", redisbus.ErrTooLarge, len(line), MaxHeader)
	}
	return bytes.Join([][]byte{line, payload}, []byte{'\n'}), nil
}

// Millis returns d in milliseconds, rounded up.
func Millis(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}

func appendNumber(line []byte, field string, n int64) []byte {
	if n <= 0 {
		return line
	}
	return strconv.AppendInt(append(line, field...), n, 10)
}
