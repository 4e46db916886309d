package redistest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkSize      = 64 << 10
	chunksInFlight = 4096 // a direction of a delayed link holds this many reads
)

// link is a client's connection to the proxy, joined to the proxy's connection
// to the server.
type link struct {
	proxy      *Proxy
	client     net.Conn
	ctx        context.Context // ends when the link is closed
	cancel     context.CancelFunc
	silent     atomic.Bool
	clientGone atomic.Bool
	ambush     ambush
}

// chunk is the bytes of one read, on their way.
type chunk struct {
	data []byte
	due  time.Time
}

func newLink(p *Proxy, client net.Conn) *link {
	l := &link{proxy: p, client: client}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.ambush.link = l
	return l
}

func (l *link) close() {
	l.cancel()
	l.clientGone.Store(true)
	_ = l.client.Close()
}

// run carries traffic until the link is closed, or both its ends are.
func (l *link) run() {
	defer l.ambush.abandon()
	defer l.close()

	server, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.proxy.target)
	if err != nil {
		if l.silent.Load() {
			l.carry(l.client, nil, nil)
		}
		return
	}
	context.AfterFunc(l.ctx, func() { _ = server.Close() })

	var replies sync.WaitGroup
	replies.Go(func() { l.carry(server, l.client, l.ambush.passReply) })
	l.carry(l.client, server, l.ambush.passRequest)
	l.clientGone.Store(true)
	replies.Wait()
}

// carry copies to dst the chunks of src that pass, until src ends. It then
// closes the link, unless that is silent.
func (l *link) carry(src, dst net.Conn, pass func([]byte) bool) {
	chunks := make(chan chunk, chunksInFlight)
	var undelivered sync.WaitGroup
	go func() {
		defer close(chunks)
		l.read(src, chunks, &undelivered)
	}()
	for c := range chunks {
		l.sleep(time.Until(c.due))
		if l.ctx.Err() == nil && !l.silent.Load() && pass(c.data) {
			_, _ = dst.Write(c.data) // the opposite direction notices a broken dst
		}
		undelivered.Done()
	}
	if !l.silent.Load() {
		l.close()
	}
}

// read feeds chunks from src at the proxy's rate. It reads ahead only on a
// delayed link, so that otherwise a slow receiver holds the sender back.
func (l *link) read(src net.Conn, chunks chan<- chunk, undelivered *sync.WaitGroup) {
	buf := make([]byte, chunkSize)
	for {
		n, err := src.Read(buf)
		if err != nil {
			return
		}
		for data := bytes.Clone(buf[:n]); len(data) > 0; {
			size := l.pace(len(data))
			delay := time.Duration(l.proxy.delay.Load())
			undelivered.Add(1)
			chunks <- chunk{data: data[:size], due: time.Now().Add(delay)}
			data = data[size:]
			if delay == 0 {
				undelivered.Wait()
			}
		}
	}
}

// pace waits until the proxy's rate allows some of n bytes, and returns how
// many. It allows 20 ms' worth at a time, so that a slow link is never quiet.
func (l *link) pace(n int) int {
	rate := int(l.proxy.rate.Load())
	if rate == 0 {
		return n
	}
	n = min(n, max(1, rate/50))
	l.sleep(time.Duration(n) * time.Second / time.Duration(rate))
	return n
}

// sleep waits for d, or until the link is closed.
func (l *link) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-l.ctx.Done():
	}
}
