package wire

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redisbus/redisbus/internal/topology"
)

var errTorn = errors.New("a command was sent only in part")

// wire is one connection with a client to itself. A call on it can be
// interrupted without the loss of the connection, so callers with short
// deadlines cause no storm of dials when Redis is slow.
type wire struct {
	trunk  *topology.Link
	conn   net.Conn
	socket *socket // conn as client sees it
	client *redis.Client
}

func dialWire(trunk *topology.Link) (*wire, error) {
	conn, err := trunk.Dial()
	if err != nil {
		return nil, err
	}
	w := &wire{trunk: trunk, conn: conn}
	if err := w.logIn(); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// logIn gives the connection a new client, and has that greet the server.
func (w *wire) logIn() error {
	w.socket = &socket{Conn: w.conn}
	w.client = w.trunk.ClientOn(topology.Checkable(w.socket, w.conn))
	w.startClock()
	err := w.client.Ping(w.trunk.Context()).Err()
	if _, refused := errors.AsType[redis.Error](err); refused && w.client.PoolStats().TotalConns > 0 {
		return nil // it was greeted, and only the PING was refused
	}
	return err
}

// startClock gives the next round trip the client's ReadTimeout.
func (w *wire) startClock() {
	_ = w.conn.SetDeadline(time.Now().Add(w.client.Options().ReadTimeout)) // a closed connection fails later
}

// drain ends an interrupted client, and discards the replies that it was owed.
// Once it returns nil, Redis has run all that the client sent.
func (w *wire) drain() error {
	w.socket.interrupt() // which may be under way in another goroutine
	_ = w.client.Close()
	if w.socket.writing.Load() {
		return errTorn
	}
	// go-redis may have stopped in the middle of a reply, so the replies cannot be
	// counted. They end where Redis refuses a random command by name, which it
	// does under any ACL and in any state.
	mark := strings.ToLower(rand.Text())
	w.startClock()
	if _, err := fmt.Fprintf(w.conn, "*1\r\n$%d\r\n%s\r\n", len(mark), mark); err != nil {
		return err
	}
	lines := bufio.NewScanner(w.conn)
	for lines.Scan() {
		if strings.Contains(lines.Text(), mark) {
			return nil
		}
	}
	return cmp.Or(lines.Err(), io.EOF)
}

func (w *wire) close() {
	_ = w.client.Close()
	_ = w.conn.Close()
}

// socket is a view of a connection that can be ended while the connection lives.
type socket struct {
	net.Conn
	interrupting sync.Once
	interrupted  atomic.Bool
	writing      atomic.Bool // from the start of a request until its reply is awaited
}

// interrupt fails every read and write, now and later.
func (s *socket) interrupt() {
	s.interrupting.Do(func() {
		s.interrupted.Store(true)
		if s.Conn.SetDeadline(time.Now()) != nil { // as on an SSH tunnel
			_ = s.Conn.Close()
		}
	})
}

func (s *socket) Read(p []byte) (int, error) {
	s.writing.Store(false)
	if s.interrupted.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	if s.interrupted.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	s.writing.Store(true)
	return s.Conn.Write(p)
}

// The connection and its deadline belong to the wire.
func (*socket) Close() error                     { return nil }
func (*socket) SetDeadline(time.Time) error      { return nil }
func (*socket) SetReadDeadline(time.Time) error  { return nil }
func (*socket) SetWriteDeadline(time.Time) error { return nil }
