package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/alecthomas/kong"
)

// tlsFiles are the flags PREFIX-ca-file, PREFIX-cert-file and PREFIX-key-file of a TLS client.
type tlsFiles struct{ prefix, ca, cert, key string }

func (f tlsFiles) config() (_ *tls.Config, err error) {
	config := &tls.Config{}
	if f.ca != "" {
		if config.RootCAs, err = readRoots(f.ca); err != nil {
			return nil, fmt.Errorf("%s-ca-file: %w", f.prefix, err)
		}
	}
	if f.cert == "" {
		return config, nil
	}
	first, err := f.certificate()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if latest, err := f.certificate(); err == nil {
			return &latest, nil
		}
		return &first, nil // a renewal may have written one file of the two
	}
	return config, err
}

func (f tlsFiles) certificate() (none tls.Certificate, _ error) {
	chain, err := readPEM(f.cert)
	if err != nil {
		return none, fmt.Errorf("%s-cert-file: %w", f.prefix, err)
	}
	key := chain
	if f.key != "" {
		if key, err = readPEM(f.key); err != nil {
			return none, fmt.Errorf("%s-key-file: %w", f.prefix, err)
		}
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(key, []byte("4,ENCRYPTED")) {
		return none, fmt.Errorf("%s-key-file: the key is encrypted; decrypt it with openssl pkey", f.prefix)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return none, fmt.Errorf("%s-cert-file and %[1]s-key-file: %w", f.prefix, err)
	}
	return certificate, nil
}

func readRoots(path string) (*x509.CertPool, error) {
	text, err := readPEM(path)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no certificate", path)
	}
	return roots, err
}

func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(kong.ExpandPath(path))
	if err == nil && !bytes.Contains(text, []byte("-----BEGIN ")) {
		return nil, fmt.Errorf("%s is not in PEM form, which starts with -----BEGIN; "+
			"convert a JKS, PKCS #12 or DER file first", path)
	}
	// Files that were joined can hold a byte-order mark before any block.
	return bytes.ReplaceAll(text, []byte("\ufeff"), nil), err
}
