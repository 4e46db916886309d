package topology

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrHungUp says that the server had closed a connection before it was used.
var ErrHungUp = errors.New("the server has closed the connection")

// clientOn returns a client that has conn, and never another connection.
func clientOn(conn net.Conn, options redis.Options) *redis.Client {
	var given atomic.Bool
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		if given.Swap(true) {
			return nil, MarkUnsent(ErrHungUp)
		}
		return conn, nil
	}
	return redis.NewClient(&options)
}

// Checkable returns a wrapper of conn that still lets go-redis see, before it
// sends a command, that the server has hung up.
func Checkable(wrapper, conn net.Conn) net.Conn {
	raw, ok := conn.(syscall.Conn)
	if !ok {
		return wrapper
	}
	type system = syscall.Conn
	return struct {
		net.Conn
		system
	}{wrapper, raw}
}

// linkConn is a connection of a Link.
type linkConn struct {
	net.Conn
	link        *Link
	detach      func() bool
	readTimeout atomic.Int64 // a time.Duration, or 0 for none
}

// SetReadDeadline sets a limit on silence, so that a long reply on a slow
// network is not cut off.
func (c *linkConn) SetReadDeadline(t time.Time) error {
	var timeout time.Duration
	if !t.IsZero() {
		timeout = time.Until(t)
	}
	c.readTimeout.Store(int64(timeout))
	return c.Conn.SetReadDeadline(t)
}

func (c *linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.link.received.Add(uint64(n))
	if timeout := time.Duration(c.readTimeout.Load()); timeout > 0 && n > 0 {
		_ = c.Conn.SetReadDeadline(time.Now().Add(timeout)) // fails only once closed
	}
	return n, err
}

func (c *linkConn) Close() error {
	c.detach()
	return c.Conn.Close()
}
