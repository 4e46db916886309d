package envelope

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWireFormat(t *testing.T) {
	h := Header{
		ID: "order 7", SentAt: time.UnixMilli(1700000000000), Key: "user:1", Headers: map[string]string{"a=b": "c d"},
		Delay: 1500 * time.Microsecond, Due: time.UnixMicro(1700000000000001), Unique: time.Minute, Shared: true,
	}
	element, err := Encode(&h, []byte("pay\nload"))
	require.NoError(t, err)
	require.Equal(t, "\x1erb1 order+7 1700000000000 key=user%3A1 delay=2 due=1700000000001 unique=60000 shared=1 h.a%3Db=c+d\npay\nload", string(element))
}

func TestParseSkipsUnknownFieldsAndRefusesBadOnes(t *testing.T) {
	var h Header
	payload, err := Parse("\x1erb1 id 0 future=1 tries=2 crashes=1 error=no+luck\nx", &h)
	require.NoError(t, err)
	require.Equal(t, "x", payload)
	require.Equal(t, Header{ID: "id", Tries: 2, Crashes: 1, Error: "no luck"}, h)

	for _, line := range []string{"", "id", " 1", "%zz 1", "id -1", "id +1", "id 1 ", "id 1 key", "id 1 tries=-1", "id 1 due=1e3", "id 1 h.%=1", "id 1 h.a=%"} {
		element := "\x1erb1 " + line + "\nx"
		payload, err := Parse(element, &h)
		require.ErrorContains(t, err, "corrupt header", "%q", line)
		require.Equal(t, element, payload)
		require.Zero(t, h)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("id", "key", "name", "value", []byte("payload"))
	f.Add("a b\n", "%", "=", "\x1erb1 ", []byte("\x1erb1 x 1\n"))
	f.Fuzz(func(t *testing.T, id, key, name, value string, payload []byte) {
		sent := Header{ID: id + ".", SentAt: time.UnixMilli(5), Key: key, Headers: map[string]string{name: value}}
		element, err := Encode(&sent, payload)
		if err != nil {
			require.Greater(t, 3*len(id+key+name+value), MaxHeader-100)
			return
		}
		var received Header
		got, err := Parse(string(element), &received)
		require.NoError(t, err)
		require.Equal(t, string(payload), got)
		require.Equal(t, sent, received)
	})
}

func FuzzParse(f *testing.F) {
	f.Add("bare")
	f.Add("\x1erb2 id 1\n")
	f.Add("\x1erb1 id 17 key=k delay=9007199254740991 due=3 unique=4 shared=1 tries=1 crashes=2 error=e h.a=b\npayload")
	f.Fuzz(func(t *testing.T, element string) {
		var h Header
		payload, err := Parse(element, &h)
		if err != nil || !LooksFramed([]byte(element)) {
			require.Equal(t, element, payload, "nothing may be lost")
			require.Zero(t, h)
			return
		}
		_, afterLine, _ := strings.Cut(element, "\n")
		require.Equal(t, afterLine, payload)
		require.NotEmpty(t, h.ID)
		require.GreaterOrEqual(t, min(h.Delay, h.Unique, time.Duration(h.Tries), time.Duration(h.Crashes)), time.Duration(0))
		// Scripts must read every header that Go does.
		require.Regexp(t, `(?s)^\x1erb1 [^ \n]+ \d+[^\n]*\n`, element)
	})
}
