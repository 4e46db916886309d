package sentinel

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var payloads = map[string]Event{
	"master main 10.0.0.1 6379":                          {Master: "main", Role: RoleMaster, Addr: "10.0.0.1:6379"},
	"master main db.internal 6379 #quorum 2/2":           {Master: "main", Role: RoleMaster, Addr: "db.internal:6379", Detail: "#quorum 2/2"},
	"slave [::1]:1 ::1 1 @ main ::1 2":                   {Master: "main", Role: RoleReplica, Addr: "[::1]:1"},
	"sentinel id h 1 @ main h 2 new reported role is no": {Master: "main", Role: RoleSentinel, Addr: "h:1", Detail: "new reported role is no"},
	"slave h:1 h 1":      {},
	"master main h port": {},
	"#tilt mode entered": {},
	"/a script 1 2":      {},
	"":                   {},
}

func TestParseEvent(t *testing.T) {
	for payload, want := range payloads {
		want.Type, want.Raw = "+any", payload
		require.Equal(t, want, parseEvent("+any", payload))
	}
}

func FuzzParseEvent(f *testing.F) {
	for payload := range payloads {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		e := parseEvent("+sdown", payload)
		if e.Role == "" {
			require.Equal(t, Event{Type: SDown, Raw: payload}, e)
			return
		}
		require.Equal(t, payload, e.Raw)
		require.NotEmpty(t, e.Addr)
		require.True(t, strings.HasPrefix(payload, string(e.Role)+" ") && strings.HasSuffix(payload, e.Detail))
	})
}

func FuzzParseHello(f *testing.F) {
	const good = "::1,26379,id,7,main,db,6379,5"
	hello, err := parseHello(good)
	require.NoError(f, err)
	require.Equal(f, Hello{Addr: "[::1]:26379", RunID: "id", Epoch: 7, Master: "main", MasterAddr: "db:6379", ConfigEpoch: 5}, hello)
	for _, payload := range []string{good, "", ",,,,,,,", "h,1,id,-1,m,h,1,1", "h,65536,id,1,m,h,1,1"} {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		hello, err := parseHello(payload)
		if err != nil {
			require.Zero(t, hello)
			return
		}
		require.Regexp(t, `^[^,]+,\d+,[^,]+,\d+,[^,]*,[^,]+,\d+,\d+$`, payload)
		require.Contains(t, payload, ","+hello.RunID+",")
	})
}

func TestWhichReportWins(t *testing.T) {
	start := time.Now()
	m := master{report: report{addr: "a", at: start}, latest: map[string]report{}}
	for i, c := range []struct {
		sentinel, addr string
		epoch          uint64
		second         int
		changed        bool
	}{
		{"1", "b", 1, 60, true},
		{"2", "b", 1, 60, false}, // a repeat
		{"3", "a", 0, 61, false}, // behind
		{"1", "a", 2, 62, true},  // failing back
		{"2", "b", 1, 63, false},
		{"3", "b", 1, 63, false}, // a majority, but just behind
		{"3", "b", 1, 90, false}, // cut off from the others
		{"1", "c", 0, 99, false}, // monitored afresh
		{"2", "c", 0, 99, true},
		{"4", "c", 3, 100, false}, // the first word of one that was ahead
		{"1", "c", 5, 101, true},  // away and back, unseen
		{"2", "c", 5, 101, false},
		{"5", "c", 7, 200, true}, // the same, told by one that was out of reach
		{"1", "d", 6, 201, false},
		{"2", "d", 6, 201, false}, // a majority, but just behind
	} {
		r := report{addr: c.addr, epoch: c.epoch, at: start.Add(time.Duration(c.second) * time.Second)}
		require.Equal(t, c.changed, m.learn(c.sentinel, r, 3), "report %d", i)
	}
}
