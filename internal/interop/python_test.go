package interop

import (
	"encoding/json"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

// The system's Python is the one that sees Debian's python3-redis.
const systemPython = "/usr/bin/python3"

// A header with every character that the header line gives a meaning.
const headerName, headerValue = "a b=c", "100% + ü\n=&"

var headers = map[string]string{headerName: headerValue}

func python(t *testing.T) *peer {
	t.Helper()
	t.Parallel()
	return newPeer(t, exec.Command(systemPython, "-c", "import redis"), systemPython, "testdata/peer.py")
}

// parcel is what peer.py is asked to send, and says that it sent or got.
type parcel struct {
	ID      string
	Headers map[string]string
	Payload order
}

func parcelOf(t *testing.T, line string) (p parcel) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(line), &p), line)
	return p
}

func TestPythonSendsToGo(t *testing.T) {
	receivers := map[string]func(*peer) <-chan redisbus.Message[order]{"lpush": (*peer).work, "publish": (*peer).listen}
	for action, receive := range receivers {
		t.Run(action, func(t *testing.T) {
			py := python(t)
			got := receive(py)
			send := func(p parcel) (parcel, redisbus.Message[order]) {
				request, err := json.Marshal(p)
				require.NoError(t, err)
				return parcelOf(t, py.start(action, "orders", string(request))()), redistest.Receive(t, got)
			}

			_, bare := send(parcel{Payload: sample})
			require.Equal(t, sample, bare.Payload)
			require.Zero(t, bare.SentAt)

			sent, framed := send(parcel{Headers: headers, Payload: sample})
			require.Equal(t, parcel{sent.ID, headers, sample}, parcel{framed.ID, framed.Headers, framed.Payload})
			require.WithinDuration(t, time.Now(), framed.SentAt, time.Minute)
		})
	}
}

func TestPythonTakesJobsFromGo(t *testing.T) {
	py := python(t)
	_, err := py.queue(queue.Config{Plain: true}).Enqueue(t.Context(), sample)
	require.NoError(t, err)
	id, err := py.queue(queue.Config{}).Enqueue(t.Context(), sample, queue.Header(headerName, headerValue))
	require.NoError(t, err)

	require.Equal(t, parcel{Payload: sample}, parcelOf(t, py.start("brpop", "orders")()))
	require.Equal(t, parcel{id, headers, sample}, parcelOf(t, py.start("brpop", "orders")()))
}

func TestPythonHearsGo(t *testing.T) {
	py := python(t)
	line := py.start("subscribe", "orders")
	py.publish(pubsub.PublisherConfig{})
	require.Equal(t, parcel{Payload: sample}, parcelOf(t, line()))

	py.publish(pubsub.PublisherConfig{Headers: true}, pubsub.Header(headerName, headerValue))
	heard := parcelOf(t, line())
	require.NotEmpty(t, heard.ID)
	require.Equal(t, parcel{heard.ID, headers, sample}, heard)
}
