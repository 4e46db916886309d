package redistest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	configFile = "redis.conf"
	logFile    = "redis.log"
)

// dataNodeConfig keeps nothing on disk and lets a replica sync at once.
const dataNodeConfig = `
save ""
appendonly no
repl-diskless-sync yes
repl-diskless-sync-delay 0
repl-diskless-load swapdb
`

// Server is a real Redis or Valkey process.
type Server struct {
	// Addr is the server's host:port. It survives a restart.
	Addr string

	t       TB
	bin     binary
	port    int
	dir     string
	args    []string
	tls     *tls.Config // nil for plain TCP
	certDir string
	admin   *redis.Client // for this package's own commands
	proc    atomic.Pointer[process]
	frozen  atomic.Bool
}

// Start starts a server with no persistence and waits until it answers. The
// args are added to its command line, as in Start(t, "--appendonly", "yes").
func Start(t TB, args ...string) *Server {
	t.Helper()
	s := newServer(t, args)
	s.boot(dataNodeConfig)
	return s
}

// newServer gives a server its address and directory, without running it.
func newServer(t TB, args []string) *Server {
	t.Helper()
	s := &Server{t: t, bin: requireBinary(t), port: reservePort(t), dir: t.TempDir(), args: args}
	s.Addr = loopbackAddr(s.port)
	return s
}

// Client returns a new client with go-redis's defaults, closed at cleanup.
func (s *Server) Client(tweaks ...func(*redis.Options)) *redis.Client {
	opts := &redis.Options{Addr: s.Addr, TLSConfig: s.tls.Clone()}
	return closeAtCleanup(s.t, redis.NewClient(tweaked(opts, tweaks)))
}

// AtLeast reports whether the server has the commands of that Redis version.
// Valkey counts as 7.2, the version that it forked from.
func (s *Server) AtLeast(major, minor int) bool {
	return s.bin.major > major || s.bin.major == major && s.bin.minor >= minor
}

// Kill ends the server as kill -9 does, and returns once it is gone.
func (s *Server) Kill() {
	if proc := s.proc.Load(); proc != nil {
		proc.kill()
	}
}

// Stop shuts the server down cleanly, and returns once it is gone.
func (s *Server) Stop() {
	s.t.Helper()
	s.signal(stopSignal)
	s.Thaw()
	Receive(s.t, s.proc.Load().exited)
}

// Restart runs the server again with the same port, directory and arguments,
// and waits until it answers. A server that is still running is killed first.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.run()
}

// Freeze suspends the process: its sockets stay open and nothing answers.
func (s *Server) Freeze() {
	s.t.Helper()
	s.frozen.Store(true)
	s.signal(freezeSignal)
}

// Thaw resumes a frozen server.
func (s *Server) Thaw() {
	s.t.Helper()
	s.signal(thawSignal)
	s.frozen.Store(false)
}

func (s *Server) signal(sig os.Signal) {
	s.t.Helper()
	if sig == nil {
		s.t.Skipf("redistest: %s cannot signal a process", runtime.GOOS)
	}
	if err := s.proc.Load().Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		must(s.t, err, "signal "+s.Addr)
	}
}

// boot runs the server for the first time. Its settings go in a file, so that
// what Sentinel rewrites there survives a restart, as it does in production.
func (s *Server) boot(config string) {
	s.t.Helper()
	config = fmt.Sprintf("bind %s\nport %d\n%s", loopback, s.port, config)
	must(s.t, os.WriteFile(filepath.Join(s.dir, configFile), []byte(config), 0o600), "write the configuration")
	s.admin = s.Client(func(o *redis.Options) {
		o.DialerRetries = 1
		o.Password = s.password()
		o.Protocol = 2
		o.DisableIdentity = true
		o.MaxRetries = -1
		o.PoolSize = 1000 // go-redis stops dialling for a second after this many failures
	})
	s.t.Cleanup(s.Kill)
	s.run()
}

func (s *Server) password() string {
	if i := slices.Index(s.args, "--requirepass"); i >= 0 && i+1 < len(s.args) {
		return s.args[i+1]
	}
	return ""
}

// run starts the process. It tries again while the port is taken, as it is for
// a moment by a killed server's child, or by any fork of this process that
// inherited reservePort's probe.
func (s *Server) run() {
	s.t.Helper()
	deadline := time.Now().Add(patience)
	for {
		err := s.runOnce()
		if err == nil {
			return
		}
		log, _ := os.ReadFile(filepath.Join(s.dir, logFile))
		if !strings.Contains(string(log), "already in use") || time.Now().After(deadline) {
			s.t.Fatalf("redistest: start %s %q: %v\n%s", s.bin.path, s.args, err, log)
		}
		time.Sleep(pollInterval)
	}
}

func (s *Server) runOnce() error {
	log, err := os.Create(filepath.Join(s.dir, logFile))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(s.bin.path, append([]string{filepath.Join(s.dir, configFile)}, s.args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	proc, err := spawn(cmd)
	if err != nil {
		return err
	}
	s.proc.Store(proc)
	s.frozen.Store(false)

	err = poll(patience, func() error {
		if !proc.alive() {
			return nil
		}
		return s.checkAnswers()
	})
	if !proc.alive() {
		return errors.New("it exited")
	}
	return err
}

// checkAnswers takes any reply but LOADING for an answer, since the server's
// arguments may have locked this package out.
func (s *Server) checkAnswers() error {
	err := s.admin.Ping(context.Background()).Err()
	if _, refused := errors.AsType[redis.Error](err); refused && !redis.IsLoadingError(err) {
		return nil
	}
	return err
}

// do runs a command that must succeed.
func (s *Server) do(args ...any) {
	s.t.Helper()
	must(s.t, s.admin.Do(context.Background(), args...).Err(), fmt.Sprint(args[:min(len(args), 5)], " on ", s.Addr))
}

// running returns the servers that are neither dead nor frozen.
func running(servers []*Server) []*Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool {
		return !s.proc.Load().alive() || s.frozen.Load()
	})
}

func addrs(servers []*Server) []string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr
	}
	return addrs
}

// consensus asks every running server and returns the one of nodes whose
// address they all answer.
func consensus(servers, nodes []*Server, ask func(*Server) (addr string, err error)) (*Server, error) {
	var answers []string
	for _, s := range running(servers) {
		addr, err := ask(s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Addr, err)
		}
		answers = append(answers, addr)
	}
	if answers = slices.Compact(answers); len(answers) == 1 {
		if i := slices.Index(addrs(nodes), answers[0]); i >= 0 {
			return nodes[i], nil
		}
	}
	return nil, fmt.Errorf("the answers are %q", answers)
}
