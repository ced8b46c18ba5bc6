package model

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"testing"
)

func TestRSAKeyReadsBothEncodingsAndNothingElse(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	parse := func(der []byte) (*rsa.PrivateKey, error) {
		return Credentials{Secret: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))}.RSAKey()
	}
	pkcs8, _ := x509.MarshalPKCS8PrivateKey(key)
	for _, der := range [][]byte{x509.MarshalPKCS1PrivateKey(key), pkcs8} {
		if got, err := parse(der); err != nil || !got.Equal(key) {
			t.Errorf("the key was not read back: %v", err)
		}
	}
	otherType, _ := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	for _, der := range [][]byte{otherType, pkcs8[:100]} {
		if _, err := parse(der); err == nil {
			t.Error("something other than an RSA key was accepted")
		}
	}
	if _, err := (Credentials{Secret: "not PEM"}).RSAKey(); err == nil {
		t.Error("plain text was accepted")
	}
}
