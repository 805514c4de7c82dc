package credfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"

	"github.com/keyberg/keyberg/internal/secret"
)

const maxTokenSize = 32 << 10

// KeyPair follows a certificate, with any intermediates after it, and its key.
func KeyPair(logger *slog.Logger, certFile, keyFile string) (*Source[tls.Certificate], error) {
	return Open(logger, func(contents [][]byte) (*tls.Certificate, error) {
		if _, err := parseCertificates(contents[0]); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(contents[0], contents[1])
		return &pair, err
	}, certFile, keyFile)
}

// CAs follows a bundle of trusted certificates. No path gives a nil source.
func CAs(logger *slog.Logger, path string) (*Source[x509.CertPool], error) {
	if path == "" {
		return nil, nil
	}
	return Open(logger, func(contents [][]byte) (*x509.CertPool, error) {
		certificates, err := parseCertificates(contents[0])
		pool := x509.NewCertPool()
		for _, certificate := range certificates {
			pool.AddCert(certificate)
		}
		return pool, err
	}, path)
}

// parseCertificates refuses a damaged certificate. The standard library would
// skip it, and so take half a bundle for the whole.
func parseCertificates(data []byte) (certificates []*x509.Certificate, err error) {
	blocks := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if blocks++; block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	switch {
	case blocks != bytes.Count(data, []byte("-----BEGIN")):
		return nil, errors.New("a PEM block is damaged or cut short")
	case len(certificates) == 0:
		return nil, errors.New("found no certificate in PEM form")
	}
	return certificates, nil
}

// Token follows a bearer token. No path gives a nil source.
func Token(logger *slog.Logger, path string) (*Source[secret.Bytes], error) {
	if path == "" {
		return nil, nil
	}
	return Open(logger, func(contents [][]byte) (*secret.Bytes, error) {
		data := bytes.TrimSpace(contents[0])
		if len(data) == 0 || len(data) > maxTokenSize || bytes.ContainsFunc(data, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, errors.New("it must hold one token and nothing else")
		}
		return new(secret.New(data)), nil
	}, path)
}
