// Package payload is the typed edge of the library: it applies a codec and a
// size limit to values of one type, so that the engines move only bytes.
package payload

import (
	"cmp"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/internal/invoke"
)

// DefaultLimit is the largest payload, in bytes, unless a config sets another.
const DefaultLimit = 8 << 20

// Codec encodes and decodes values of type T. A panic in the user's codec
// becomes an error.
type Codec[T any] struct {
	codec codec.Codec
	limit int
}

// For returns the Codec for T. A nil codec and a zero limit mean the defaults.
func For[T any](c codec.Codec, limit int) Codec[T] {
	if c == nil || c == codec.Default {
		// The static type decides, so that a string held in an any is JSON
		// on both sides.
		switch any((*T)(nil)).(type) {
		case *string, *[]byte:
			c = codec.Default
		default:
			c = codec.JSON
		}
	}
	return Codec[T]{codec: c, limit: cmp.Or(limit, DefaultLimit)}
}

// Encode returns v's payload, which may share memory with v and must not be
// changed. Copy it before returning to the user.
func (c Codec[T]) Encode(v T) (data []byte, err error) {
	if c.codec == codec.Default {
		switch v := any(&v).(type) {
		case *string:
			data = view(*v)
		case *[]byte:
			data = *v
		}
	} else if data, err = c.marshal(v); err != nil {
		return nil, fmt.Errorf("encode %v: %w", reflect.TypeFor[T](), err)
	}
	return data, c.checkSize(len(data))
}

func (c Codec[T]) marshal(v T) (data []byte, err error) {
	defer invoke.Recover(&err)
	if c.codec == codec.JSON {
		// Through a pointer, MarshalJSON methods with pointer receivers run,
		// as their UnmarshalJSON will.
		return c.codec.Marshal(&v)
	}
	return c.codec.Marshal(v)
}

// Decode stores the value of a payload in v.
func (c Codec[T]) Decode(data string, v *T) (err error) {
	if err := c.checkSize(len(data)); err != nil {
		return err
	}
	defer invoke.Recover(&err)
	if err := c.codec.Unmarshal(view(data), v); err != nil {
		return fmt.Errorf("decode %v: %w", reflect.TypeFor[T](), err)
	}
	return nil
}

func (c Codec[T]) checkSize(size int) error {
	if size > c.limit {
		return fmt.Errorf("%w: the payload has %d bytes and MaxPayload is %d", redisbus.ErrTooLarge, size, c.limit)
	}
	return nil
}

// view returns the bytes of s without copying them.
func view(s string) []byte {
	return unsafe.Slice(unsafe.StringData(s), len(s))
}
