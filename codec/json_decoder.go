package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"

	gojson "github.com/goccy/go-json"
)

type decodeFunc = func(data []byte, v any) error

var decoders sync.Map // reflect.Type to decodeFunc

func decoderFor(t reflect.Type) decodeFunc {
	decode, known := decoders.Load(t)
	if !known {
		decode, _ = decoders.LoadOrStore(t, chooseDecoder(partsOf(t, nil)))
	}
	return decode.(decodeFunc)
}

// chooseDecoder returns the fastest decoder that is exact for a type with these
// parts. goccy/go-json is several times faster than encoding/json, but differs
// from it in three cases.
func chooseDecoder(parts []reflect.Type) decodeFunc {
	fast := gojson.Unmarshal
	if slices.ContainsFunc(parts, isInterface) {
		fast = decodeGoccyStream
	}
	switch {
	case slices.ContainsFunc(parts, isFloat32): // rounded twice
		return decodeStandard
	case slices.ContainsFunc(parts, hasQuotedField): // takes "NaN" and "+1"
		return decodeStandard
	case slices.ContainsFunc(parts, isBytes): // not cleared by null
		return func(data []byte, v any) error {
			if bytes.Contains(data, []byte("null")) {
				return decodeStandard(data, v)
			}
			return fast(data, v)
		}
	default:
		return fast
	}
}

func isInterface(t reflect.Type) bool { return t.Kind() == reflect.Interface }
func isFloat32(t reflect.Type) bool   { return t.Kind() == reflect.Float32 }

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && t != reflect.TypeFor[json.RawMessage]()
}

func hasQuotedField(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool {
		return strings.Contains(f.Tag.Get("json"), ",string")
	})
}

// partsOf adds t to parts, with every type that a value of t can contain.
func partsOf(t reflect.Type, parts []reflect.Type) []reflect.Type {
	if slices.Contains(parts, t) {
		return parts
	}
	parts = append(parts, t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		parts = partsOf(t.Elem(), parts)
	case reflect.Struct:
		for field := range t.Fields() {
			parts = partsOf(field.Type, parts)
		}
	}
	return parts
}

func decodeStandard(data []byte, v any) error {
	return decodeOne(json.NewDecoder(bytes.NewReader(data)), v)
}

// decodeGoccyStream is slower than gojson.Unmarshal, which cannot keep a number
// exact in an interface.
func decodeGoccyStream(data []byte, v any) error {
	return decodeOne(gojson.NewDecoder(bytes.NewReader(data)), v)
}

// streamDecoder is either library's Decoder.
type streamDecoder interface {
	UseNumber()
	Decode(v any) error
	Token() (json.Token, error)
}

// decodeOne decodes a stream that must hold exactly one value.
func decodeOne(decoder streamDecoder, v any) error {
	decoder.UseNumber()
	if err := decoder.Decode(v); errors.Is(err, io.EOF) {
		return errors.New("json: the payload is empty")
	} else if err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("json: data after the top-level value")
	}
	return nil
}
