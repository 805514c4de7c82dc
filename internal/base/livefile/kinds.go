package livefile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/base/text"
)

const maxTokenSize = 32 << 10

// Text returns the parser of files that people may have saved in any of the ways
// that package text reads. A binary file must not go through it.
func Text[T any](parse Parser[T]) Parser[T] {
	return func(contents [][]byte) (*T, error) {
		texts := make([][]byte, len(contents))
		for i, data := range contents {
			var err error
			if texts[i], err = text.Decode(data); err != nil {
				return nil, err
			}
		}
		return parse(texts)
	}
}

// KeyPair follows a certificate, with any intermediates after it, and its key.
func KeyPair(logger *slog.Logger, certFile, keyFile string) (*Source[tls.Certificate], error) {
	return Open(logger, Text(parseKeyPair), certFile, keyFile)
}

// KeyPairFor is [KeyPair] for one end of a connection: [x509.ExtKeyUsageServerAuth] or
// [x509.ExtKeyUsageClientAuth]. It refuses a certificate that the other end would.
func KeyPairFor(
	usage x509.ExtKeyUsage, logger *slog.Logger, certFile, keyFile string,
) (*Source[tls.Certificate], error) {
	parse := func(texts [][]byte) (*tls.Certificate, error) {
		pair, err := parseKeyPair(texts)
		if err != nil {
			return nil, err
		}
		return pair, checkUsage(pair.Leaf, usage)
	}
	return Open(logger, Text(parse), certFile, keyFile)
}

func checkUsage(leaf *x509.Certificate, usage x509.ExtKeyUsage) error {
	unlimited := len(leaf.ExtKeyUsage) == 0 && len(leaf.UnknownExtKeyUsage) == 0
	if unlimited || slices.Contains(leaf.ExtKeyUsage, usage) || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny) {
		return nil
	}
	end := "server"
	if usage == x509.ExtKeyUsageClientAuth {
		end = "client"
	}
	return fmt.Errorf("the certificate is not for %s authentication, so every peer would refuse it; "+
		"issue one whose extended key usage has %[1]sAuth", end)
}

func parseKeyPair(texts [][]byte) (*tls.Certificate, error) {
	if _, err := parseCertificates(texts[0]); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(texts[0], texts[1])
	return &pair, err
}

// CAs follows a bundle of trusted certificates. No path gives a nil source.
func CAs(logger *slog.Logger, path string) (*Source[x509.CertPool], error) {
	if path == "" {
		return nil, nil
	}
	return Open(logger, Text(parseCAs), path)
}

func parseCAs(texts [][]byte) (*x509.CertPool, error) {
	certificates, err := parseCertificates(texts[0])
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// parseCertificates refuses a damaged certificate. The standard library would
// skip it, and so take half a bundle for the whole.
func parseCertificates(data []byte) (certificates []*x509.Certificate, err error) {
	blocks := 0
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if block.Type != "CERTIFICATE" {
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

// CertificateExpiry returns when the first of a file's certificates expires, or
// zero if it cannot tell.
func CertificateExpiry(path string) (expiry time.Time) {
	data, _ := text.ReadFile(path, maxFileSize)
	chain, _ := parseCertificates(data)
	for _, certificate := range chain {
		if expiry.IsZero() || certificate.NotAfter.Before(expiry) {
			expiry = certificate.NotAfter
		}
	}
	return expiry
}

// Token follows a bearer token. No path gives a nil source.
func Token(logger *slog.Logger, path string) (*Source[secret.Bytes], error) {
	if path == "" {
		return nil, nil
	}
	return Open(logger, Text(parseToken), path)
}

func parseToken(texts [][]byte) (*secret.Bytes, error) {
	token := bytes.TrimSpace(texts[0])
	isStray := func(r rune) bool { return r <= ' ' || r > '~' }
	if len(token) == 0 || len(token) > maxTokenSize || bytes.ContainsFunc(token, isStray) {
		return nil, errors.New("it must hold one token and nothing else")
	}
	return new(secret.New(token)), nil
}

// Password follows a password, of which spaces are a part. No path gives a nil source.
func Password(logger *slog.Logger, path string) (*Source[secret.Bytes], error) {
	if path == "" {
		return nil, nil
	}
	parse := func(texts [][]byte) (*secret.Bytes, error) { return ParsePassword(texts[0]) }
	return Open(logger, Text(parse), path)
}

// ParsePassword takes the decoded text of a password file.
func ParsePassword(content []byte) (*secret.Bytes, error) {
	password := bytes.TrimRight(content, "\n")
	if len(password) == 0 || bytes.ContainsRune(password, '\n') {
		return nil, errors.New("it must hold the password on one line")
	}
	return new(secret.New(password)), nil
}
