package keyspace

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func FuzzParseEvent(f *testing.F) {
	f.Add("user:1", "set", uint16(0))
	f.Add("__keyspace@1__:a\n__:", "", uint16(15))
	f.Fuzz(func(t *testing.T, key, name string, db uint16) {
		want, number := Event{Key: key, Type: EventType(name), DB: int(db)}, strconv.Itoa(int(db))
		for channel, payload := range map[string]string{byKey.channel(number, key): name, byType.channel(number, name): key} {
			got, ok := parseEvent(channel, payload)
			require.True(t, ok)
			require.Equal(t, want, got)
		}
		if _, ok := parseEvent(key, name); ok {
			require.Regexp(t, `^__key(space|event)@\d+__:`, key)
		}
	})
}

func FuzzEscape(f *testing.F) {
	f.Add(`a*?[^b-]\`, "ab")
	f.Fuzz(func(t *testing.T, key, other string) {
		require.True(t, match(Escape(key), key))
		require.Equal(t, key == other, match(Escape(key), other))
		require.Equal(t, strings.Contains(other, key), match("*"+Escape(key)+"*", other))
		require.True(t, !match(key, other) || match("*"+key, "x"+other))
	})
}

func TestGlobAgreesWithRedis(t *testing.T) {
	t.Parallel()
	rdb, random := redistest.Start(t).Client(), rand.New(rand.NewPCG(1, 2))
	word := func(alphabet string, longest int) string {
		letters := make([]byte, 1+random.IntN(longest))
		for i := range letters {
			letters[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(letters)
	}
	for range 200 {
		require.NoError(t, rdb.Set(t.Context(), word(`aabbc-]^\[/`, 3), 1, 0).Err())
	}
	keys := rdb.Keys(t.Context(), "*").Val()
	slices.Sort(keys)
	for range 3000 {
		glob := word(`abc**?[[]]^-\`, 7)
		want := rdb.Keys(t.Context(), glob).Val()
		slices.Sort(want)
		require.Equal(t, want, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !match(glob, key) }), glob)
	}
}
