package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// javaStreamHeader starts everything that Java's ObjectOutputStream writes.
const javaStreamHeader = "\xac\xed\x00\x05"

// withLikelyCause adds advice to the error from decoding data as JSON, if data
// shows one of the usual mismatches with a sender.
func withLikelyCause(err error, data []byte) error {
	var cause string
	switch {
	case bytes.HasPrefix(data, []byte(javaStreamHeader)):
		cause = "the payload is a Java-serialized object, as RedisTemplate writes by default: give the sender a JSON or string serializer"
	case isEncodedTwice(data):
		cause = "the payload is JSON encoded twice: have the sender pass the object, not its JSON text, to its serializer"
	case hasTypeHints(data):
		cause = "the payload has Jackson type hints, which package codec/spring reads"
	default:
		return err
	}
	return fmt.Errorf("%w (%s)", err, cause)
}

// isEncodedTwice reports whether data is a JSON string that holds a JSON object
// or array.
func isEncodedTwice(data []byte) bool {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return false
	}
	return strings.IndexAny(strings.TrimSpace(text), "{[") == 0 && json.Valid([]byte(text))
}

// hasTypeHints looks for the hints that get in the way, which are those on
// Java's own collections and numbers. A struct ignores its "@class".
func hasTypeHints(data []byte) bool {
	return bytes.Contains(data, []byte(`["java.`)) || bytes.Contains(data, []byte(`"@class":"java.`))
}
