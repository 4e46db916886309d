package spring_test

import (
	"encoding/json"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/codec"
	"github.com/redisbus/redisbus/codec/spring"
)

// item and order mirror the classes in testdata/Peer.java.
type item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

func (item) JavaClass() string { return "com.example.Peer$Item" }

type order struct {
	ID       int64           `json:"id"`
	Customer *int64          `json:"customer"`
	Status   string          `json:"status"`
	Total    json.Number     `json:"total" java:"java.math.BigDecimal"`
	PaidAt   time.Time       `json:"paidAt"`
	Trace    string          `json:"trace"`
	Receipt  []byte          `json:"receipt"`
	Gift     *item           `json:"gift"`
	Missing  *item           `json:"missing"`
	Items    []item          `json:"items"`
	Returned []item          `json:"returned" java:"[Lcom.example.Peer$Item;"`
	Tags     []string        `json:"tags" java:"java.util.HashSet"`
	Codes    []string        `json:"codes" java:"-"`
	Names    []string        `json:"names"`
	Batches  map[int][]int64 `json:"batches"`
	Extra    map[string]any  `json:"extra"`
}

func (*order) JavaClass() string { return "com.example.Peer$Order" }

var (
	cheese = item{SKU: "käse", Quantity: 2}
	paidAt = time.UnixMilli(1767323045678).UTC()

	// samples are the values that Peer.java writes, by name.
	samples = map[string]any{
		"order": order{
			ID: 9007199254740993, Customer: new(int64(7)), Status: "PAID", Total: "19.90", PaidAt: paidAt,
			Trace: "00000000-0000-0001-0000-000000000002", Receipt: []byte{1, 2, 3},
			Gift: &cheese, Items: []item{cheese}, Returned: []item{cheese},
			Tags: []string{"rush"}, Codes: []string{"java.util.Date", "x"}, Names: []string{"com.example.Name", "y"},
			Batches: map[int][]int64{1: {5}},
			Extra: map[string]any{
				"int": 1, "long": int64(2), "text": "t", "bytes": []byte{4}, "item": cheese, "list": []any{true, 1.5},
			},
		},
		"item": &cheese,
		"list": []*item{&cheese, nil},
		"map":  map[string]int{"apples": 3},
		"text": "Hello World",
		"long": int64(9007199254740993),
		"date": paidAt,
	}
)

// fixtures returns what Jackson writes, by name.
func fixtures(tb testing.TB) map[string]string {
	tb.Helper()
	data, err := os.ReadFile("testdata/jackson.tsv")
	require.NoError(tb, err)
	return parseLines(string(data))
}

func parseLines(lines string) map[string]string {
	payloads := map[string]string{}
	for line := range strings.Lines(lines) {
		name, payload, _ := strings.Cut(strings.TrimSpace(line), "\t")
		payloads[name] = payload
	}
	return payloads
}

func encode(t *testing.T, c codec.Codec, v any) string {
	t.Helper()
	data, err := c.Marshal(v)
	require.NoError(t, err)
	return string(data)
}

// requireSameJSON ignores the order of keys. Unlike require.JSONEq, it compares
// every digit.
func requireSameJSON(t *testing.T, want, got string) {
	t.Helper()
	var wantTree, gotTree any
	require.NoError(t, codec.JSON.Unmarshal([]byte(want), &wantTree))
	require.NoError(t, codec.JSON.Unmarshal([]byte(got), &gotTree))
	require.Equal(t, wantTree, gotTree)
}

func TestWritesWhatJacksonWrites(t *testing.T) {
	t.Parallel()
	jackson := fixtures(t)
	for name, sample := range samples {
		requireSameJSON(t, jackson[name], encode(t, spring.Codec, sample))
	}
}

func TestReadsWhatJacksonWrites(t *testing.T) {
	t.Parallel()
	for name, payload := range fixtures(t) {
		sample := samples[strings.Fields(name)[0]]
		got := reflect.New(reflect.TypeOf(sample)).Interface()
		require.NoError(t, spring.Codec.Unmarshal([]byte(payload), got), name)
		requireSameJSON(t, encode(t, codec.JSON, sample), encode(t, codec.JSON, got))
	}
}

func TestReadsPlainJSON(t *testing.T) {
	t.Parallel()
	plain := encode(t, codec.JSON, samples["order"])
	var got order
	require.NoError(t, spring.Codec.Unmarshal([]byte(plain), &got))
	requireSameJSON(t, plain, encode(t, codec.JSON, got))
}

func TestPlainCodecIgnoresTheClassAndPointsHereForOtherHints(t *testing.T) {
	t.Parallel()
	jackson := fixtures(t)
	var got item
	require.NoError(t, codec.JSON.Unmarshal([]byte(jackson["item"]), &got))
	require.Equal(t, cheese, got)
	require.ErrorContains(t, codec.JSON.Unmarshal([]byte(jackson["order"]), new(order)), "codec/spring")
	require.ErrorContains(t, codec.JSON.Unmarshal([]byte(jackson["map"]), new(map[string]int)), "codec/spring")
}

func TestDropsHintsWhereTheTypeTakesAnyJSON(t *testing.T) {
	t.Parallel()
	const payload = `{"@class":"java.util.HashMap","hosts":["a.example.com","b"],"n":["java.lang.Long",9007199254740993]}`
	for _, target := range []any{new(any), new(json.RawMessage)} {
		require.NoError(t, spring.Codec.Unmarshal([]byte(payload), target))
		requireSameJSON(t, `{"hosts":["a.example.com","b"],"n":9007199254740993}`, encode(t, codec.JSON, target))
	}
}

func TestStructCanAskForTheClass(t *testing.T) {
	t.Parallel()
	var got struct {
		Class string `json:"@class"`
	}
	require.NoError(t, spring.Codec.Unmarshal([]byte(fixtures(t)["item"]), &got))
	require.Equal(t, cheese.JavaClass(), got.Class)
}

type audit struct {
	Editors []string
	Note    []string `json:"note"` // loses its name to document's
}

type document struct {
	*audit
	Comment string               `json:"note"`
	Secret  struct{}             `json:"-"`
	Unset   []int                `json:",omitempty"`
	Raw     json.RawMessage      `json:"raw"`
	SentAt  time.Time            `json:"sentAt" java:"-"`
	Hosts   map[netip.Addr][]int `json:"hosts"`
}

func (document) JavaClass() string { return "com.example.Document" }

func TestFollowsEncodingJSONToEachField(t *testing.T) {
	t.Parallel()
	requireSameJSON(t, `{
		"@class": "com.example.Document",
		"Editors": ["java.util.ArrayList", ["ann"]],
		"note": "draft",
		"raw": {"a": [1]},
		"sentAt": "2026-01-02T03:04:05.678Z",
		"hosts": {"@class": "java.util.HashMap", "::1": ["java.util.ArrayList", [80]]}
	}`, encode(t, spring.Codec, document{
		audit: &audit{Editors: []string{"ann"}}, Comment: "draft", Raw: []byte(`{"a":[1]}`), SentAt: paidAt,
		Hosts: map[netip.Addr][]int{netip.IPv6Loopback(): {80}},
	}))

	got := document{audit: new(audit)}
	require.NoError(t, spring.Codec.Unmarshal([]byte(`{"editors":["com.example.Name","x"]}`), &got))
	require.Equal(t, []string{"com.example.Name", "x"}, got.Editors)
}

func TestRefusesToWriteWhatJavaCannotRead(t *testing.T) {
	t.Parallel()
	_, err := spring.Codec.Marshal(map[string]any{"a": []audit{{}}})
	require.ErrorContains(t, err, "spring_test.audit needs a JavaClass method")
	_, err = spring.Codec.Marshal((*order)(nil))
	require.ErrorContains(t, err, "null is not a value")
}

func TestRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	for payload, want := range map[string]string{
		`null`:                                 "null is not a value",
		`["com.example.Order",null]`:           "null is not a value",
		`{"id":["java.lang.String","7"]}`:      "cannot unmarshal",
		`{"paidAt":["java.util.Date",1.5]}`:    "Time",
		`{"paidAt":["java.lang.Long",5]}`:      "Time",
		`"{\"@class\":\"com.example.Order\"}"`: "encoded twice",
		"\xac\xed\x00\x05t\x00\x02{}":          "Java-serialized",
	} {
		require.ErrorContains(t, spring.Codec.Unmarshal([]byte(payload), new(order)), want, "%q", payload)
	}
}

// Whatever can be read can be written, and is then read back unchanged.
func FuzzRoundTrip(f *testing.F) {
	for _, payload := range fixtures(f) {
		f.Add([]byte(payload))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second order
		if spring.Codec.Unmarshal(data, &first) != nil {
			return
		}
		written := encode(t, spring.Codec, first)
		require.NoError(t, spring.Codec.Unmarshal([]byte(written), &second))
		require.Equal(t, written, encode(t, spring.Codec, second))
	})
}
