package protobuf_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/redisbus/redisbus/codec/protobuf"
)

func TestDecodesIntoAMessageOrAPointerToOne(t *testing.T) {
	t.Parallel()
	data, err := protobuf.Codec.Marshal(wrapperspb.Bytes([]byte("paid")))
	require.NoError(t, err)

	var message wrapperspb.BytesValue
	var pointer *wrapperspb.BytesValue
	require.NoError(t, protobuf.Codec.Unmarshal(data, &message))
	require.NoError(t, protobuf.Codec.Unmarshal(data, &pointer))
	clear(data)
	require.Equal(t, "paid", string(message.GetValue()))
	require.Equal(t, "paid", string(pointer.GetValue()))
}

func TestEmptyPayloadIsAnEmptyMessage(t *testing.T) {
	t.Parallel()
	var got *wrapperspb.StringValue
	require.NoError(t, protobuf.Codec.Unmarshal(nil, &got))
	require.NotNil(t, got)
}

func TestRefusesWhatIsNotAMessage(t *testing.T) {
	t.Parallel()
	for _, v := range []any{nil, "text", new(string), new(*string), new(any), (*wrapperspb.StringValue)(nil)} {
		_, err := protobuf.Codec.Marshal(v)
		require.ErrorContains(t, err, "protobuf:", "%T", v)
		require.ErrorContains(t, protobuf.Codec.Unmarshal(nil, v), "generated message", "%T", v)
	}
}

func TestRefusesMalformedPayloads(t *testing.T) {
	t.Parallel()
	for _, payload := range []string{"\x0a\x05pai", "\x0a\x01\xff", `{"value":"paid"}`} {
		require.Error(t, protobuf.Codec.Unmarshal([]byte(payload), new(wrapperspb.StringValue)), "%q", payload)
	}
}
