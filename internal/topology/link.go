package topology

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/redisbus/redisbus/internal/backoff"
)

const (
	// dialTimeout bounds a dial, unless a Link is tuned otherwise.
	dialTimeout = 2 * time.Second

	// lingerTimeout bounds a dial that goes on after its caller has left.
	lingerTimeout = 30 * time.Second

	// masterCheckInterval is how often a Link under Sentinel asks who is master.
	masterCheckInterval = 500 * time.Millisecond

	// sentinelAddr is the address of a client made by redis.NewFailoverClient.
	sentinelAddr = "FailoverClient"
)

// ErrMasterChanged ends a Link whose server Sentinel has replaced.
var ErrMasterChanged = errors.New("the master has changed")

// lingering has the failover clients, as keys, that have a dial under way
// which may outlast its caller.
var lingering sync.Map

// Link is a private client to one node, with the caller's dialer, credentials
// and database. It stays outside the caller's pool, never retries, and can be
// cut at any moment, which no borrowed client allows. It never moves to
// another server: under Sentinel it ends when the master changes.
type Link struct {
	Client *redis.Client

	ctx       context.Context
	cancel    context.CancelCauseFunc
	node      *redis.Client
	options   redis.Options // before tuning
	tuned     redis.Options
	sentinel  bool
	server    atomic.Pointer[string]    // under Sentinel, the address first reached
	confirmed atomic.Pointer[time.Time] // when Sentinel last named that server
	received  atomic.Uint64
	watcher   sync.WaitGroup
}

// Open returns a Link to node, which dials when first used. tune, if not nil,
// adjusts the private client's options.
func Open(node *redis.Client, tune func(*redis.Options)) *Link {
	from := node.Options()
	l := &Link{node: node, sentinel: isFailover(node)}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	l.options = redis.Options{
		Network:                      from.Network,
		Addr:                         from.Addr,
		DB:                           from.DB,
		Protocol:                     from.Protocol,
		ClientName:                   from.ClientName,
		Username:                     from.Username,
		Password:                     from.Password,
		AuthEmptyPassword:            from.AuthEmptyPassword,
		CredentialsProvider:          from.CredentialsProvider,
		CredentialsProviderContext:   from.CredentialsProviderContext,
		StreamingCredentialsProvider: from.StreamingCredentialsProvider,
		OnConnect:                    from.OnConnect,
		Dialer:                       l.dial,
		DialTimeout:                  dialTimeout,
		DialerRetries:                1,
		MaxRetries:                   -1,
		PipelinePoolSize:             -1,
		DisableIdentity:              true,
		MaintNotificationsConfig:     &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if l.tuned = l.options; tune != nil {
		tune(&l.tuned)
	}
	l.Client = redis.NewClient(&l.tuned)
	if l.sentinel {
		l.watcher.Go(func() { l.watchMaster(from.Network) })
	}
	return l
}

func isFailover(node *redis.Client) bool { return node.Options().Addr == sentinelAddr }

// Context ends, with a cause, when the Link is cut or closed.
func (l *Link) Context() context.Context { return l.ctx }

// Received counts the bytes read so far. It grows in the middle of a long
// reply too, which tells a busy link from a dead one.
func (l *Link) Received() uint64 { return l.received.Load() }

// Confirmed returns when Sentinel last named the Link's server, if it ever did.
// Another may have been master since then.
func (l *Link) Confirmed() (at time.Time, ok bool) {
	if at := l.confirmed.Load(); at != nil {
		return *at, true
	}
	return time.Time{}, false
}

// Cut interrupts every dial, read and write, now and later. It does not block.
func (l *Link) Cut(cause error) { l.cancel(cause) }

// Close cuts the Link and frees it.
func (l *Link) Close() {
	l.Cut(net.ErrClosed)
	_ = l.Client.Close() // its sockets are closed already
	l.watcher.Wait()
}

// Dial opens a connection outside the Link's Client. It ends with the Link.
func (l *Link) Dial() (net.Conn, error) { return l.dial(l.ctx, l.tuned.Network, l.tuned.Addr) }

// ClientOn returns a client like the Link's, on conn alone.
func (l *Link) ClientOn(conn net.Conn) *redis.Client { return clientOn(conn, l.tuned) }

func (l *Link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	asked := time.Now()
	conn, err := l.reach(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	if l.sentinel && !l.confirm(conn, asked) {
		_ = conn.Close()
		l.Cut(ErrMasterChanged)
		return nil, &net.OpError{Op: "dial", Net: network, Err: ErrMasterChanged}
	}
	return Checkable(&linkConn{Conn: conn, link: l, detach: context.AfterFunc(l.ctx, func() { _ = conn.Close() })}, conn), nil
}

// reach dials the node. The caller's dialer may ignore its context, as
// go-redis's does while it asks a silent sentinel, so it runs to one side.
func (l *Link) reach(ctx context.Context, network, addr string) (net.Conn, error) {
	if l.ctx.Err() != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: context.Cause(l.ctx)}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, l.tuned.DialTimeout, os.ErrDeadlineExceeded)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()

	type result struct {
		conn net.Conn
		err  error
	}
	dialed := make(chan result)
	go func() {
		conn, err := l.dialNode(ctx, network, addr)
		select {
		case dialed <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case <-ctx.Done():
		return nil, &net.OpError{Op: "dial", Net: network, Err: context.Cause(ctx)}
	case r := <-dialed:
		return r.conn, r.err
	}
}

// dialNode runs the caller's dialer. go-redis gives up a silent sentinel only
// if the context outlives the failed query, so a dial may linger past ctx. Only
// one for each client does, or they would pile up while all sentinels are silent.
func (l *Link) dialNode(ctx context.Context, network, addr string) (net.Conn, error) {
	if l.sentinel {
		if _, taken := lingering.LoadOrStore(l.node, nil); !taken {
			defer lingering.Delete(l.node)
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lingerTimeout)
			defer cancel()
		}
	}
	return l.node.Options().Dialer(ctx, network, addr)
}

// confirm reports whether conn leads to the Link's server, and if so notes when
// Sentinel was asked for it.
func (l *Link) confirm(conn net.Conn, asked time.Time) bool {
	server := conn.RemoteAddr().String()
	if !l.server.CompareAndSwap(nil, &server) && *l.server.Load() != server {
		return false
	}
	l.confirmed.Store(&asked)
	return true
}

// watchMaster dials now and then, because a failover client reveals the
// current master in no other way, and a replaced master stays healthy and
// silent for some ten seconds.
func (l *Link) watchMaster(network string) {
	for backoff.Sleep(l.ctx, masterCheckInterval) {
		asked := time.Now()
		conn, err := l.reach(l.ctx, network, sentinelAddr)
		if err != nil {
			continue
		}
		if !l.confirm(conn, asked) && !l.isReplica(conn) {
			l.Cut(ErrMasterChanged)
		}
		_ = conn.Close()
	}
}

// isReplica reports whether conn's server says that it is one. A ReplicaOnly
// client dials a random replica each time, which is no change of master.
func (l *Link) isReplica(conn net.Conn) bool {
	defer context.AfterFunc(l.ctx, func() { _ = conn.Close() })()
	options := l.options
	options.Protocol, options.ReadTimeout = 2, dialTimeout
	client := clientOn(conn, options)
	defer client.Close()
	hello := redis.NewMapStringInterfaceCmd(l.ctx, "hello", options.Protocol)
	return client.Process(l.ctx, hello) == nil && hello.Val()["role"] == "replica"
}
