package topology

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// passingStates start the replies of a server that will serve again, or that
// knows who does.
var passingStates = []string{
	"MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "READONLY", "MASTERDOWN",
	"UNBLOCKED", "BUSY", "NOREPLICAS", "REDIRECT", "max number of clients",
}

// Transient reports whether trying again later may cure err: a network fault,
// a failover or a migration, but not a refusal or a closed client.
func Transient(err error) bool {
	switch {
	case err == nil, errors.Is(err, redis.ErrClosed), errors.Is(err, errWaitRefused), isA[*tls.CertificateVerificationError](err):
		return false
	case isA[redis.Error](err):
		return slices.ContainsFunc(passingStates, func(code string) bool { return HasCode(err, code) })
	}
	return true
}

// Unsent reports whether err proves that the command did not run: Redis
// refused it, or no connection was to be had.
func Unsent(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return true
	}
	return isA[redis.Error](err) || isA[*tls.CertificateVerificationError](err) ||
		errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, redis.ErrClosed)
}

// MarkUnsent marks an error that came before any command was sent, for [Unsent].
func MarkUnsent(err error) error {
	if Unsent(err) {
		return err
	}
	return &net.OpError{Op: "dial", Err: err}
}

// BreaksConnection reports whether err says that its connection has failed, or
// leads to a server that is no longer master.
func BreaksConnection(err error) bool {
	if isA[redis.Error](err) {
		return HasCode(err, "READONLY")
	}
	return err != nil && !errors.Is(err, errUnconfirmed) && !errors.Is(err, errWaitRefused)
}

// HasCode reports whether err is a Redis error with the given code, such as
// "OOM". Redis 6.2 buries the code of an error raised in a script.
func HasCode(err error, code string) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && (redis.HasErrorPrefix(reply, code) || strings.Contains(reply.Error(), ": -"+code+" "))
}

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Once returns a command that go-redis never resends, nor any pipeline that
// holds it. Pass it to Process.
func Once(ctx context.Context, args ...any) OnceCmd {
	return OnceCmd{redis.NewCmd(ctx, args...)}
}

// OnceCmd is a command that is sent at most once.
type OnceCmd struct{ *redis.Cmd }

// NoRetry is how go-redis asks whether it may resend.
func (OnceCmd) NoRetry() bool { return true }
