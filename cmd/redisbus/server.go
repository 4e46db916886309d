package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
)

const defaultURL = "redis://localhost:6379"

// server is the flags that say which Redis to use.
type server struct {
	url                       string
	caFile, certFile, keyFile string
}

func (s *server) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	// The environment is read later, or the help would print its password.
	flags.StringVarP(&s.url, "url", "u", "", "a server, any Cluster node, or a sentinel with ?master_name=NAME; rediss:// for TLS\n(default $REDIS_URL, or else "+defaultURL+")")
	flags.StringVar(&s.caFile, "tls-ca", "", "PEM `file` of the authorities to trust (default the system's)")
	flags.StringVar(&s.certFile, "tls-cert", "", "PEM `file` of the client's certificate")
	flags.StringVar(&s.keyFile, "tls-key", "", "PEM `file` of the client's private key")
	root.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

// parse refuses a URL whose password has run over into another part, where the
// errors of go-redis and of the resolver would repeat it.
func (s *server) parse() (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(cmp.Or(s.url, os.Getenv("REDIS_URL"), defaultURL)))
	if err != nil || u.Opaque != "" || u.Fragment != "" || u.Scheme == "" || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, exitf(exitUsage, "the URL must look like %s, with any of @ / ? # %% in a password percent-encoded", defaultURL)
	}
	return u, nil
}

// connect returns the kind of client that the server needs, once it has answered.
func (s *server) connect(ctx context.Context) (redis.UniversalClient, error) {
	u, err := s.parse()
	if err != nil {
		return nil, err
	}
	newClient := s.single
	switch query := u.Query(); {
	case query.Has("master_name"):
		newClient = s.failover
	case query.Has("addr"):
		newClient = s.cluster
	}
	rdb, mode, err := open(ctx, u, newClient)
	if _, single := rdb.(*redis.Client); err != nil || !single || mode != "cluster" && mode != "sentinel" {
		return rdb, err
	}
	_ = rdb.Close() // it has only said hello
	if mode == "sentinel" {
		return nil, exitf(exitUsage, "%s is a sentinel: add ?master_name=NAME to the URL", u.Host)
	}
	rdb, _, err = open(ctx, u, s.cluster)
	return rdb, err
}

// open returns a client and its server's mode. No ACL can forbid HELLO.
func open(ctx context.Context, u *url.URL, newClient func(string) (redis.UniversalClient, error)) (rdb redis.UniversalClient, mode string, err error) {
	if rdb, err = newClient(u.String()); err != nil {
		return nil, "", exitError{err, exitUsage}
	}
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	if err := rdb.Process(ctx, hello); err != nil {
		_ = rdb.Close() // it never worked
		if redis.IsAuthError(err) {
			err = errors.New("the URL's user or password is missing or wrong")
		}
		return nil, "", exitf(exitUnreachable, "cannot connect to %s: %w", cmp.Or(u.Host, u.Path), err)
	}
	mode, _ = hello.Val()["mode"].(string)
	return rdb, mode, nil
}

func (s *server) single(url string) (redis.UniversalClient, error) {
	options, err := redis.ParseURL(url)
	if err == nil {
		err = s.secure(options.TLSConfig)
	}
	if err != nil {
		return nil, err
	}
	return redis.NewClient(options), nil
}

func (s *server) cluster(url string) (redis.UniversalClient, error) {
	options, err := redis.ParseClusterURL(url)
	if err == nil {
		err = s.secure(options.TLSConfig)
	}
	if err != nil {
		return nil, err
	}
	return redis.NewClusterClient(options), nil
}

func (s *server) failover(url string) (redis.UniversalClient, error) {
	options, err := s.failoverOptions(url)
	if err != nil {
		return nil, err
	}
	return redis.NewFailoverClient(options), nil
}

func (s *server) failoverOptions(url string) (*redis.FailoverOptions, error) {
	options, err := redis.ParseFailoverURL(url)
	switch {
	case err != nil:
		return nil, err
	case options.RouteByLatency || options.RouteRandomly: // on which NewFailoverClient panics
		return nil, errors.New("queues are read on the master: remove route_by_latency and route_randomly from the URL")
	}
	return options, s.secure(options.TLSConfig)
}

// secure applies the TLS flags to a URL's configuration, which is nil without TLS.
func (s *server) secure(config *tls.Config) error {
	if config == nil && s.caFile+s.certFile != "" {
		return errors.New("the --tls flags need a rediss URL")
	}
	if s.caFile != "" {
		pem, err := os.ReadFile(s.caFile)
		if err != nil {
			return fmt.Errorf("--tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--tls-ca: %s holds no PEM certificate", s.caFile)
		}
	}
	if s.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(s.certFile, s.keyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return nil
}
