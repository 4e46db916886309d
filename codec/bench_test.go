package codec_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/codec"
)

// payment has a field whose type selects one of the codec's decoders.
type payment[Rate any] struct {
	ID, Customer, Currency, Status string
	Cents                          int64
	SKUs                           []string
	Rate                           Rate
}

func BenchmarkUnmarshal(b *testing.B) {
	b.Run("encoding-json", benchmarkUnmarshal[float64](json.Unmarshal))
	b.Run("struct", benchmarkUnmarshal[float64](codec.JSON.Unmarshal))
	b.Run("with-interface", benchmarkUnmarshal[any](codec.JSON.Unmarshal))
	b.Run("with-float32", benchmarkUnmarshal[float32](codec.JSON.Unmarshal))
}

func benchmarkUnmarshal[Rate any](unmarshal func([]byte, any) error) func(*testing.B) {
	data := []byte(`{"ID":"ord-2026-0001234567","Customer":"customer-7654321@example.com","Currency":"EUR",` +
		`"Status":"paid","Cents":129900,"SKUs":["sku-100001","sku-100002"],"Rate":1.085}`)
	return func(b *testing.B) {
		require.NoError(b, unmarshal(data, new(payment[Rate])))
		b.ReportAllocs()
		for b.Loop() {
			_ = unmarshal(data, new(payment[Rate]))
		}
	}
}
