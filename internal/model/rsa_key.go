package model

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
)

var errNotRSAKey = errors.New("not an RSA private key in PEM form")

// RSAKey parses Secret as the private key of a Google service account, in PKCS #8 or PKCS #1.
// The error quotes nothing of the key.
func (c Credentials) RSAKey() (*rsa.PrivateKey, error) {
	block, _ := pem.Decode([]byte(c.Secret))
	if block == nil {
		return nil, errNotRSAKey
	}
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // nil if it is malformed
	if key, ok := parsed.(*rsa.PrivateKey); ok {
		return key, nil
	}
	return nil, errNotRSAKey
}
