// Package protobuf is a codec for the binary format of Protocol Buffers.
package protobuf

import (
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/redisbus/redisbus/codec"
)

// Codec encodes generated messages. The payload type must be the pointer, as in
// queue.New[*pb.Order]. A nil message is refused, since it would arrive as an
// empty one.
var Codec = codec.Funcs(marshal, unmarshal)

func marshal(v any) ([]byte, error) {
	message, ok := v.(proto.Message)
	if !ok {
		return nil, notAMessage(v)
	}
	if !message.ProtoReflect().IsValid() {
		return nil, fmt.Errorf("protobuf: the %T is nil", v)
	}
	return proto.Marshal(message)
}

func unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return notAMessage(v)
	}
	// A payload of type *pb.Order is decoded through a **pb.Order.
	if pointer := target.Elem(); pointer.Kind() == reflect.Pointer {
		if pointer.IsNil() {
			pointer.Set(reflect.New(pointer.Type().Elem()))
		}
		v = pointer.Interface()
	}
	message, ok := v.(proto.Message)
	if !ok {
		return notAMessage(v)
	}
	return proto.Unmarshal(data, message)
}

func notAMessage(v any) error {
	return fmt.Errorf("protobuf: got a %T: use a non-nil pointer to a generated message", v)
}
