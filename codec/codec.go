// Package codec turns values into payloads and back.
//
// Where a config names no codec, a string or []byte passes through untouched
// and every other type uses [JSON]. The subpackages add Protocol Buffers,
// MessagePack, and JSON with Spring's type hints.
package codec

import "bytes"

// Codec converts values to bytes and back. It must be safe for concurrent use.
type Codec interface {
	// Marshal encodes v.
	Marshal(v any) ([]byte, error)
	// Unmarshal decodes data into the value that v points to. It must not
	// change data, and must copy what it keeps.
	Unmarshal(data []byte, v any) error
}

// Default passes a string or []byte through untouched, and uses [JSON] for
// every other type.
var Default = Funcs(marshalDefault, unmarshalDefault)

// Funcs makes a Codec of a pair of functions, such as xml.Marshal and
// xml.Unmarshal.
func Funcs(marshal func(v any) ([]byte, error), unmarshal func(data []byte, v any) error) Codec {
	return &funcs{marshal, unmarshal}
}

type funcs struct {
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

func (f *funcs) Marshal(v any) ([]byte, error)      { return f.marshal(v) }
func (f *funcs) Unmarshal(data []byte, v any) error { return f.unmarshal(data, v) }

func marshalDefault(v any) ([]byte, error) {
	switch v := v.(type) {
	case string:
		return []byte(v), nil
	case []byte:
		return v, nil
	}
	return JSON.Marshal(v)
}

func unmarshalDefault(data []byte, v any) error {
	switch v := v.(type) {
	case *string:
		*v = string(data)
	case *[]byte:
		*v = bytes.Clone(data)
	default:
		return JSON.Unmarshal(data, v)
	}
	return nil
}
