package codec_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/codec"
)

func TestDefaultPassesTextAndBytesThrough(t *testing.T) {
	t.Parallel()
	for _, payload := range []string{"", "Hello World", "null", `"quoted"`, "\xff\x00"} {
		for _, v := range []any{payload, []byte(payload)} {
			data, err := codec.Default.Marshal(v)
			require.NoError(t, err)
			require.Equal(t, payload, string(data))
		}

		var text string
		var raw []byte
		data := []byte(payload)
		require.NoError(t, codec.Default.Unmarshal(data, &text))
		require.NoError(t, codec.Default.Unmarshal(data, &raw))
		clear(data)
		require.Equal(t, payload, text)
		require.Equal(t, payload, string(raw))
	}
}

func TestDefaultUsesJSONForNamedStrings(t *testing.T) {
	t.Parallel()
	type status string
	data, err := codec.Default.Marshal(status("paid"))
	require.NoError(t, err)
	require.Equal(t, `"paid"`, string(data))

	var got status
	require.NoError(t, codec.Default.Unmarshal(data, &got))
	require.Equal(t, status("paid"), got)
}

func TestJSONRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	for _, payload := range []string{
		``, ` `, `Hello World`, `null`, " null\n", `[]`, `7`, `"text"`,
		`{"id":"A1"`, `{"id":1}`, `{"cents":1.5}`, `{"cents":9223372036854775808}`,
		`{}{}`, `{} x`, `{},`, `{}]`, "{}\x00",
	} {
		require.Error(t, codec.JSON.Unmarshal([]byte(payload), new(Order)), "%q", payload)
		require.Error(t, codec.JSON.Unmarshal([]byte(payload), new(*Order)), "%q", payload)
		require.Error(t, codec.JSON.Unmarshal([]byte(payload), new(struct {
			Order
			Extra any
		})), "%q", payload)
	}
}

func TestJSONNeedsAPointerToDecodeInto(t *testing.T) {
	t.Parallel()
	for _, target := range []any{nil, Order{}, (*Order)(nil), map[string]any{}, (*any)(nil)} {
		require.Error(t, codec.JSON.Unmarshal([]byte(`{}`), target), "%T", target)
	}
}

func TestJSONNullIsForMapsSlicesAndInterfaces(t *testing.T) {
	t.Parallel()
	for _, v := range []any{new(map[string]int), new([]int), new(any)} {
		data, err := codec.JSON.Marshal(v)
		require.NoError(t, err)
		require.Equal(t, "null", string(data))
		require.NoError(t, codec.JSON.Unmarshal(data, v))
	}
	_, err := codec.JSON.Marshal((*Order)(nil))
	require.ErrorContains(t, err, "null is not a value of type codec_test.Order")
}

func TestJSONKeepsLongIntegersInNestedInterfaces(t *testing.T) {
	t.Parallel()
	type tree struct {
		Children []*tree
		Values   map[string][1]any
	}
	var got tree
	require.NoError(t, codec.JSON.Unmarshal([]byte(`{"Children":[{"Values":{"id":[9007199254740993]}}]}`), &got))
	require.Equal(t, json.Number("9007199254740993"), got.Children[0].Values["id"][0])
}

func TestJSONNamesTheLikelyCause(t *testing.T) {
	t.Parallel()
	for payload, cause := range map[string]string{
		"\xac\xed\x00\x05t\x00\x0b{\"id\":\"A1\"}": "Java-serialized",
		`"{\"id\":\"A1\"}"`:                        "encoded twice",
		`"\n[1]"`:                                  "encoded twice",
		`{"cents":["java.lang.Long",5]}`:           "codec/spring",
		`{"id":{"@class":"java.util.HashMap"}}`:    "codec/spring",
	} {
		require.ErrorContains(t, codec.JSON.Unmarshal([]byte(payload), new(Order)), cause)
	}
}

func TestJSONDoesNotGuessAtOtherCauses(t *testing.T) {
	t.Parallel()
	for _, payload := range []string{`"text"`, `"{braces}"`, `"7"`, `{"@class":"com.example.Order","id":1}`} {
		err := codec.JSON.Unmarshal([]byte(payload), new(Order))
		require.Error(t, err)
		require.NotContains(t, err.Error(), "the payload")
	}
}
