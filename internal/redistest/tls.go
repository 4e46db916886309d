package redistest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	certFile = "cert.pem"
	keyFile  = "key.pem"
)

// StartTLS starts a server that speaks only TLS, and returns it with a
// configuration that trusts it. The server's own Client uses that configuration.
func StartTLS(t TB, args ...string) (*Server, *tls.Config) {
	t.Helper()
	s := newServer(t, args)
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: loopback}
	trust.RootCAs.AddCert(writeCertificate(t, s.dir))
	s.boot(dataNodeConfig + s.useTLS(trust, s.dir))
	return s, trust.Clone()
}

// CertFile returns the path of a TLS server's self-signed certificate, for a
// client in another process to trust.
func (s *Server) CertFile() string {
	return filepath.Join(s.certDir, certFile)
}

// useTLS gives s the certificate in certDir, and returns the settings that
// move its port to TLS.
func (s *Server) useTLS(trust *tls.Config, certDir string) string {
	s.tls, s.certDir = trust, certDir
	return fmt.Sprintf(`
port 0
tls-port %d
tls-cert-file %[2]q
tls-ca-cert-file %[2]q
tls-key-file %q
tls-auth-clients no
tls-replication yes
`, s.port, s.CertFile(), filepath.Join(certDir, keyFile))
}

// writeCertificate writes a self-signed certificate for loopback, and its key, to dir.
func writeCertificate(t TB, dir string) *x509.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err, "generate a key")
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err, "encode the key")

	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "redistest"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IPAddresses:           []net.IP{net.ParseIP(loopback)},
		DNSNames:              []string{"localhost"},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err, "sign a certificate")
	cert, err := x509.ParseCertificate(certDER)
	must(t, err, "parse the certificate")

	for name, block := range map[string]*pem.Block{
		certFile: {Type: "CERTIFICATE", Bytes: certDER},
		keyFile:  {Type: "PRIVATE KEY", Bytes: keyDER},
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600), "write "+name)
	}
	return cert
}
