package codec

import (
	"bytes"
	"encoding/json"
	"reflect"

	"github.com/redisbus/redisbus/codec/internal/null"
)

// JSON follows encoding/json, except that a number decoded into an interface
// is a [json.Number], so that long integers stay exact, and that null is an
// error unless the type is a map, a slice or an interface.
//
// When a payload cannot be decoded and looks like the work of one of Spring's
// serializers, the error says which, and what to change.
var JSON = Funcs(marshalJSON, unmarshalJSON)

func marshalJSON(v any) ([]byte, error) {
	data, err := encoderFor(reflect.TypeOf(v))(v)
	if err != nil {
		return nil, err
	}
	// Refuse now what the receiver would refuse later.
	if err := checkNull(data, v); err != nil {
		return nil, err
	}
	return data, nil
}

func unmarshalJSON(data []byte, v any) error {
	if v == nil {
		return &json.InvalidUnmarshalError{}
	}
	if err := checkNull(data, v); err != nil {
		return err
	}
	if err := decoderFor(reflect.TypeOf(v))(data, v); err != nil {
		return withLikelyCause(err, data)
	}
	return nil
}

func checkNull(data []byte, v any) error {
	if string(bytes.TrimSpace(data)) != "null" {
		return nil
	}
	return null.Check(v)
}
