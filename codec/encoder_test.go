package codec_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/codec"
)

func TestJSONEncodesRandomRecordsAsEncodingJSONDoes(t *testing.T) {
	t.Parallel()
	g := generator{rand.New(rand.NewPCG(*seed, 1))}
	for range *documents / 20 {
		shape := g.structType(3)
		for range 5 {
			v := reflect.New(shape)
			g.fill(v.Elem())
			want, wantErr := json.Marshal(v.Interface())
			got, err := codec.JSON.Marshal(v.Interface())
			require.Equal(t, wantErr == nil, err == nil, "%#v: %v, %v", v.Elem(), wantErr, err)
			require.Equal(t, string(want), string(got), "%v", shape)
		}
	}
}

func (g generator) structType(depth int) reflect.Type {
	fields := make([]reflect.StructField, g.IntN(5))
	for i := range fields {
		tag := pick(g, "", "", ",omitempty", ",omitempty", fmt.Sprint("n", i), fmt.Sprint("<é ", i, ",omitempty"), pick(g, "-", "-,", "F0", ",string", ",omitzero", "a'b"))
		fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: g.fieldType(depth - 1), Tag: reflect.StructTag(`json:"` + tag + `"`)}
	}
	return reflect.StructOf(fields)
}

func (g generator) fieldType(depth int) reflect.Type {
	switch roll := g.IntN(20); {
	case roll < 3 && depth > 0:
		return g.structType(depth)
	case roll < 7 && depth > 0:
		return reflect.SliceOf(g.fieldType(depth - 1))
	case roll == 7:
		return reflect.TypeOf(pick[any](g, float32(0), new(int), netip.Addr{}, json.Number(""), map[string]int{}))
	}
	return reflect.TypeOf(pick[any](g, true, 0, int8(0), int64(0), uint8(0), uint32(0), uint64(0), 0.0, "", "", time.Time{}, time.Second))
}

func (g generator) fill(v reflect.Value) {
	switch {
	case g.IntN(4) == 0:
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(g.Int64N(1<<38), pick[int64](g, 0, 5e8, 123456789)).In(time.FixedZone("", pick(g, 0, 3600, -19800)))))
	case v.CanInt():
		v.SetInt(pick(g, g.Int64()>>g.IntN(64), -1, math.MinInt64))
	case v.CanUint():
		v.SetUint(g.Uint64() >> g.IntN(64))
	case v.CanFloat():
		v.SetFloat(pick(g, math.Float64frombits(g.Uint64()), g.NormFloat64(), 1e21, 1e-7, 1e-6, math.Copysign(0, -1), 12.5))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(strings.Repeat("x", g.IntN(20)) + pick(g, textPieces...) + pick(g, "", "\b\f\x00\x1f\"\\", "\u2028\u2029", "\xed\xa0\x80"))
	case v.Kind() == reflect.Slice:
		n := g.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			g.fill(v.Index(i))
		}
	case v.Kind() == reflect.Struct && v.Type().Name() == "":
		for _, field := range v.Fields() {
			g.fill(field)
		}
	}
}
