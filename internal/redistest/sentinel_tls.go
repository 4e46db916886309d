package redistest

import (
	"crypto/tls"
	"crypto/x509"
)

// StartTLSSentinel starts a lone sentinel that speaks only TLS, and returns it
// with a configuration that trusts it. It monitors nothing until it is told to.
func StartTLSSentinel(t TB) (*Server, *tls.Config) {
	t.Helper()
	s := newServer(t, []string{"--sentinel"})
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: loopback}
	trust.RootCAs.AddCert(writeCertificate(t, s.dir))
	s.boot(s.useTLS(trust, s.dir))
	return s, trust.Clone()
}
