// Package msgpack is a codec for MessagePack.
package msgpack

import (
	"errors"
	"slices"

	ugorji "github.com/ugorji/go/codec"

	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/codec/internal/null"
)

// Codec writes a struct as a map, keyed by its fields' `msgpack` tags, or else
// their `json` tags or names, and a time.Time as the standard timestamp, which
// decodes in UTC. As with [codec.JSON], a payload of nil is an error unless the
// type is a map, a slice or an interface.
var Codec = codec.Funcs(marshal, unmarshal)

const encodedNil = "\xc0"

var format = func() *ugorji.MsgpackHandle {
	h := &ugorji.MsgpackHandle{WriteExt: true} // the current specification, with bin and timestamp
	h.TypeInfos = ugorji.NewTypeInfos([]string{"msgpack", "json"})
	h.PositiveIntUnsigned = true // the shortest form, as other languages write
	h.ErrorIfNoArrayExpand = true
	return h
}()

func marshal(v any) ([]byte, error) {
	var data []byte
	if err := ugorji.NewEncoderBytes(&data, format).Encode(v); err != nil {
		return nil, err
	}
	if err := checkNil(data, v); err != nil {
		return nil, err
	}
	return data, nil
}

func unmarshal(data []byte, v any) error {
	if err := checkNil(data, v); err != nil {
		return err
	}
	if err := decode(data, v); err != nil {
		return err
	}
	return checkOverflow(data, v)
}

func decode(data []byte, v any) error {
	// Unclipped, a truncated payload could be read on into its spare capacity.
	decoder := ugorji.NewDecoderBytes(slices.Clip(data), format)
	if err := decoder.Decode(v); err != nil {
		return err
	}
	if decoder.NumBytesRead() != len(data) {
		return errors.New("msgpack: data after the top-level value")
	}
	return nil
}

func checkNil(data []byte, v any) error {
	if string(data) != encodedNil {
		return nil
	}
	return null.Check(v)
}
