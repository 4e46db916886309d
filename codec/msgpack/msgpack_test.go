package msgpack_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/codec/msgpack"
)

type order struct {
	ID      string            `msgpack:"id"`
	Cents   int64             `msgpack:"cents"`
	Receipt []byte            `msgpack:"receipt,omitempty"`
	PaidAt  *time.Time        `msgpack:"paid_at,omitempty"`
	Labels  map[string]string `msgpack:"labels,omitempty"`
	Parts   []order           `msgpack:"parts,omitempty"`
	Extra   any               `msgpack:"extra,omitempty"`
}

var sample = &order{
	ID:      "A1",
	Cents:   math.MinInt64,
	Receipt: []byte{0, 1, 0xff},
	PaidAt:  new(time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)),
	Labels:  map[string]string{"shop": "Köln"},
	Parts:   []order{{ID: "A1.1"}},
	Extra:   uint64(math.MaxUint64),
}

func TestRoundTripSharesNoMemoryWithThePayload(t *testing.T) {
	t.Parallel()
	data, err := msgpack.Codec.Marshal(sample)
	require.NoError(t, err)

	var got *order
	require.NoError(t, msgpack.Codec.Unmarshal(data, &got))
	clear(data)
	require.Equal(t, sample, got)
}

func TestStructIsAMapOnTheWire(t *testing.T) {
	t.Parallel()
	data, err := msgpack.Codec.Marshal(order{ID: "A1", Cents: 1999})
	require.NoError(t, err)
	require.Equal(t, "\x82\xa2id\xa2A1\xa5cents\xcd\x07\xcf", string(data))
}

func TestReadsAStructWrittenAsAnArray(t *testing.T) {
	t.Parallel()
	var got order
	require.NoError(t, msgpack.Codec.Unmarshal([]byte("\x92\xa2A1\x01"), &got))
	require.Equal(t, order{ID: "A1", Cents: 1}, got)
}

func TestFallsBackOnJSONTags(t *testing.T) {
	t.Parallel()
	data, err := msgpack.Codec.Marshal(struct {
		ID string `json:"id"`
	}{"A1"})
	require.NoError(t, err)
	require.Equal(t, "\x81\xa2id\xa2A1", string(data))
}

func TestNegativeIntegerIsNotTakenForAnOverflow(t *testing.T) {
	t.Parallel()
	want := order{Cents: -1, Extra: uint64(math.MaxUint64)}
	data, err := msgpack.Codec.Marshal(want)
	require.NoError(t, err)

	var got order
	require.NoError(t, msgpack.Codec.Unmarshal(data, &got))
	require.Equal(t, want, got)
}

func TestNilIsForMapsSlicesAndInterfaces(t *testing.T) {
	t.Parallel()
	for _, target := range []any{new(map[string]int), new([]int), new(any)} {
		require.NoError(t, msgpack.Codec.Unmarshal([]byte{0xc0}, target))
	}
	for _, target := range []any{new(order), new(*order), new(int), new(string)} {
		require.ErrorContains(t, msgpack.Codec.Unmarshal([]byte{0xc0}, target), "null is not a value")
	}
	_, err := msgpack.Codec.Marshal((*order)(nil))
	require.ErrorContains(t, err, "null is not a value")
}

func TestRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	for name, payload := range map[string]string{
		"JSON":                 `{"id":"A1"}`,
		"a number for text":    "\x81\xa2id\x01",
		"a fraction for cents": "\x81\xa5cents\xca\x3f\xc0\x00\x00",
		"an overflow":          "\x81\xa5cents\xcf\xff\xff\xff\xff\xff\xff\xff\xff",
		"trailing data":        "\x80\x80",
		"a false length":       "\x81\xa5parts\xdd\xff\xff\xff\xff",
		"endless nesting":      "\x81\xa5extra" + string(bytes.Repeat([]byte{0x91}, 8<<20)),
	} {
		require.Error(t, msgpack.Codec.Unmarshal([]byte(payload), new(order)), name)
	}
}

func TestRefusesEveryTruncation(t *testing.T) {
	t.Parallel()
	data, err := msgpack.Codec.Marshal(sample)
	require.NoError(t, err)
	for n := range data {
		require.Error(t, msgpack.Codec.Unmarshal(data[:n], new(order)), "the first %d bytes", n)
	}
}
