package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"

	gojson "github.com/goccy/go-json"
)

// JSON follows encoding/json, except that a number decoded into an interface
// is a [json.Number], so that long integers stay exact, and that null is an
// error unless the type is a map, a slice or an interface.
var JSON Codec = Funcs(marshalJSON, unmarshalJSON)

func marshalJSON(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err == nil && v != nil {
		// Refuse now what the receiver would refuse later.
		err = checkNull(data, v)
	}
	return data, err
}

// unmarshalJSON uses goccy/go-json, which decodes several times faster than
// encoding/json. Only its streaming decoder, which is slower, keeps numbers
// exact in an interface.
func unmarshalJSON(data []byte, v any) error {
	if v == nil {
		return &json.InvalidUnmarshalError{}
	}
	if err := checkNull(data, v); err != nil {
		return err
	}
	if !holdsInterface(reflect.TypeOf(v)) {
		return gojson.Unmarshal(data, v)
	}
	decoder := gojson.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("json: data after the top-level value")
	}
	return nil
}

func checkNull(data []byte, v any) error {
	if string(bytes.TrimSpace(data)) != "null" {
		return nil
	}
	t := reflect.TypeOf(v)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if kind := t.Kind(); kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface {
		return nil
	}
	return fmt.Errorf("json: null is not a value of type %v", t)
}

var interfaceHolders sync.Map // reflect.Type to bool

func holdsInterface(t reflect.Type) bool {
	holds, known := interfaceHolders.Load(t)
	if !known {
		holds = reachesInterface(t, map[reflect.Type]bool{})
		interfaceHolders.Store(t, holds)
	}
	return holds == true
}

func reachesInterface(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reachesInterface(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if reachesInterface(field.Type, seen) {
				return true
			}
		}
	}
	return false
}
