package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/codec/internal/null"
)

var (
	seed      = flag.Uint64("seed", 1, "seed of the differential test")
	documents = flag.Int("documents", 20_000, "documents that the differential test tries")
)

type Embedded struct {
	Promoted int
	String   bool // hidden by record's own
}

// record has a field for each way of decoding. The type of Extra selects among
// the codec's decoders.
type record[Extra any] struct {
	*Embedded
	Bool     bool
	Int8     int8
	Int      int64
	Uint     uint64
	Float    float64
	String   string
	Number   json.Number
	Raw      json.RawMessage
	Time     time.Time
	Addr     netip.Addr
	Pointer  **int
	Slice    []string
	Array    [2]uint16
	Map      map[string]float64
	IntKeys  map[int8]bool
	TextKeys map[netip.Addr]int
	Next     *record[Extra]
	Children []record[Extra]
	Renamed  string `json:"käse,omitempty"`
	Skipped  int    `json:"-"`
	Extra    Extra
}

type quoted struct {
	Int    int32   `json:",string"`
	Float  float64 `json:",string"`
	Bool   *bool   `json:",omitempty,string"`
	String string  `json:",string"`
}

var targets = []reflect.Type{
	reflect.TypeFor[record[int]](),
	reflect.TypeFor[record[any]](),
	reflect.TypeFor[record[float32]](),
	reflect.TypeFor[record[[]byte]](),
	reflect.TypeFor[[]float32](),
	reflect.TypeFor[quoted](),
	reflect.TypeFor[*Order](),
	reflect.TypeFor[[]Order](),
	reflect.TypeFor[any](),
	reflect.TypeFor[map[string]any](),
	reflect.TypeFor[map[string][]*int](),
	reflect.TypeFor[string](),
	reflect.TypeFor[uint32](),
	reflect.TypeFor[float64](),
}

func TestJSONAgreesWithEncodingJSON(t *testing.T) {
	t.Parallel()
	g := generator{rand.New(rand.NewPCG(*seed, 0))}
	accepted := 0
	for range *documents {
		target := pick(g, targets...)
		data := []byte(g.value(target, 3))
		if g.IntN(4) == 0 {
			data = g.damage(data)
		}
		if requireAgreement(t, data, target) {
			accepted++
		}
	}
	require.InDelta(t, 0.5, float64(accepted)/float64(*documents), 0.3, "both outcomes must be well covered")
}

func FuzzJSON(f *testing.F) {
	// On these, goccy/go-json alone differs from encoding/json.
	f.Add([]byte(`[7.038531e-26, 1.00000017881393432617187499]`))
	f.Add([]byte(`{"Float":"NaN"}`))
	f.Add([]byte(`{"Int":"+1"}`))
	f.Add([]byte(`{"Extra":"AQID","Extra":null}`))

	g := generator{rand.New(rand.NewPCG(1, 0))}
	for range 10 {
		for _, target := range targets {
			f.Add([]byte(g.value(target, 2)))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, target := range targets {
			requireAgreement(t, data, target)
		}
	})
}

func TestJSONRefusesEndlessNesting(t *testing.T) {
	t.Parallel()
	for _, level := range []string{`[`, `{"Next":`, `{"unknown":`, `{"Children":[`, `{"Raw":`} {
		for _, target := range targets {
			require.False(t, requireAgreement(t, bytes.Repeat([]byte(level), 200_000), target))
		}
	}
}

// requireAgreement checks that the codec accepts data exactly if encoding/json
// does, with an equal result that shares no memory with data.
func requireAgreement(t *testing.T, data []byte, target reflect.Type) (accepted bool) {
	t.Helper()
	want, got := reflect.New(target).Interface(), reflect.New(target).Interface()
	wantErr := referenceUnmarshal(data, want)
	input := bytes.Clone(data)
	err := codec.JSON.Unmarshal(input, got)
	require.True(t, bytes.Equal(data, input), "decoding %q into %v changed it", data, target)
	clear(input)

	if wantErr != nil {
		require.Error(t, err, "%q into %v, which encoding/json refuses: %v", data, target, wantErr)
		return false
	}
	require.NoError(t, err, "%q into %v", data, target)
	require.Equal(t, want, got, "%q into %v", data, target)
	return true
}

// referenceUnmarshal is encoding/json with the codec's two documented exceptions.
func referenceUnmarshal(data []byte, v any) error {
	if !json.Valid(data) {
		return errors.New("invalid JSON")
	}
	if string(bytes.TrimSpace(data)) == "null" {
		return null.Check(v)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(v)
}

var (
	numbers = strings.Fields(`0 -0 1 -1 7 42 127 128 -128 -129 255 65535 65536 2147483648 4294967295 4294967296
		9007199254740993 9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809
		18446744073709551615 18446744073709551616 1.0 0.1 -2.5e-3 1e2 1E+2 3.4028236e38 1e308 1e309 5e-324 1e-400
		7.038531e-26 1.00000017881393432617187499 0.1234567890123456789012345`)
	textPieces = []string{
		"a", "order 42", "é", "世界", "😀", "\xff", "\xe4\xb8", "\x7f", "<&>", strings.Repeat("long ", 120),
		`\"`, `\\`, `\/`, `\b\f\n\r\t`, `\u0000`, `\u00e9`, `\ud83d\ude00`, `\ud83d`, `\ude00`, `\ud83d\u0041`,
	}
	specialTexts = []string{
		`""`, `"AQID"`, `"AQ=="`, `"AQ"`, `"AQ\nID"`, `"2026-01-02T03:04:05.678Z"`, `"2026-01-02"`, `"127.0.0.1"`, `"::1"`,
		`"12"`, `"-1"`, `"+1"`, `"01"`, `" 1"`, `"1.5"`, `"1e2"`, `"300"`, `"\u0031"`, `"NaN"`, `"0x10"`,
		`"true"`, `"null"`, `"\"quoted\""`,
	}
)

// generator writes JSON that mostly fits a type, from values on the edges of
// the grammar and of Go's types.
type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) value(t reflect.Type, depth int) string {
	switch {
	case depth < 0 || g.IntN(20) == 0:
		return "null"
	case g.IntN(20) == 0 || t.Kind() == reflect.Interface:
		return g.value(reflect.TypeOf(pick[any](g, true, 0, "", []any{}, map[string]any{})), depth)
	case t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[netip.Addr]() || t == reflect.TypeFor[[]byte]():
		return pick(g, specialTexts...)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.value(t.Elem(), depth)
	case reflect.Bool:
		return pick(g, "true", "false")
	case reflect.String:
		return g.text()
	case reflect.Slice, reflect.Array:
		return "[" + g.list(func() string { return g.value(t.Elem(), depth-1) }) + "]"
	case reflect.Map:
		return "{" + g.list(func() string { return g.text() + ":" + g.value(t.Elem(), depth-1) }) + "}"
	case reflect.Struct:
		return "{" + g.list(func() string { return g.member(t, depth-1) }) + "}"
	default:
		return pick(g, numbers...)
	}
}

// member returns one of a struct's fields, under its name or a variation on it.
func (g generator) member(t reflect.Type, depth int) string {
	field := pick(g, reflect.VisibleFields(t)...)
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" {
		name = field.Name
	}
	name = pick(g, name, name, name, strings.ToUpper(name), strings.ToLower(name), name+"x",
		strings.ReplaceAll(name, "e", `\u0065`), strings.NewReplacer("s", "ſ", "k", "\u212a").Replace(name))
	if strings.HasSuffix(options, "string") && g.IntN(4) > 0 {
		return `"` + name + `":` + pick(g, specialTexts...)
	}
	return `"` + name + `"` + g.space() + ":" + g.space() + g.value(field.Type, depth)
}

func (g generator) list(item func() string) string {
	items := make([]string, g.IntN(4))
	for i := range items {
		items[i] = g.space() + item() + g.space()
	}
	return strings.Join(items, ",")
}

func (g generator) text() string {
	if g.IntN(2) == 0 {
		return pick(g, specialTexts...)
	}
	return `"` + pick(g, textPieces...) + pick(g, textPieces...) + `"`
}

func (g generator) space() string { return pick(g, "", "", "", " ", "\r\n\t") }

// damage truncates data, or removes, replaces or inserts one byte.
func (g generator) damage(data []byte) []byte {
	at := g.IntN(len(data))
	stray := []byte{pick(g, []byte("{}[]\",:\\-+.0eun \x00\x1f\xff")...)}
	before, after := data[:at], data[at+1:]
	return bytes.Join(pick(g,
		[][]byte{before},
		[][]byte{before, after},
		[][]byte{before, stray, after},
		[][]byte{data[:at+1], stray, after},
	), nil)
}
