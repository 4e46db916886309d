package codec

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"time"

	gojson "github.com/goccy/go-json"
)

type encodeFunc = func(v any) ([]byte, error)

var encoders sync.Map // reflect.Type to encodeFunc

// encoderFor gives goccy/go-json only plain records. Its encoder has a history
// of crashes on pointers, interfaces, embedding and recursion, so those stay
// with encoding/json.
func encoderFor(t reflect.Type) encodeFunc {
	encode, known := encoders.Load(t)
	if !known {
		encode = json.Marshal
		const maxDepth = 6 // which also rules out recursion
		if t != nil && t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct && isPlain(t.Elem(), maxDepth) {
			encode = gojson.Marshal
		}
		encoders.Store(t, encode)
	}
	return encode.(encodeFunc)
}

// isPlain reports whether t is built of structs, slices, times and scalars alone.
func isPlain(t reflect.Type, depth int) bool {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return true
	case depth == 0, t == reflect.TypeFor[json.Number](), marshalsItself(t):
		return false
	case kind == reflect.Slice:
		return isPlain(t.Elem(), depth-1)
	case kind == reflect.Struct:
		names := map[string]bool{} // a clash is settled by subtle rules
		for field := range t.Fields() {
			name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name = cmp.Or(name, field.Name); field.Anonymous || names[name] || options != "" && options != "omitempty" || !isPlain(field.Type, depth-1) {
				return false
			}
			names[name] = true
		}
		return true
	default:
		return kind >= reflect.Bool && kind <= reflect.Uint64 || kind == reflect.Float64 || kind == reflect.String
	}
}

// marshalsItself also looks for the methods that only goccy/go-json would call.
func marshalsItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	_, marshals := t.MethodByName("MarshalJSON")
	_, streams := t.MethodByName("MarshalJSONTo")
	_, isText := t.MethodByName("MarshalText")
	_, appends := t.MethodByName("AppendText")
	return marshals || streams || isText || appends
}
