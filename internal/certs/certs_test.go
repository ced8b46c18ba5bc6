package certs

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func issue(t *testing.T, hosts ...string) (*Authority, tls.Certificate) {
	t.Helper()
	a, err := NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	c, err := a.Issue(hosts...)
	if err != nil {
		t.Fatal(err)
	}
	return a, c
}

func TestGoVerifies(t *testing.T) {
	a, c := issue(t, "a.example", "*.hooks.example", "127.0.0.1", "::1")
	for host, want := range map[string]bool{
		"a.example": true, "x.hooks.example": true, "127.0.0.1": true, "::1": true,
		"b.example": false, "127.0.0.2": false,
	} {
		if _, err := c.Leaf.Verify(x509.VerifyOptions{Roots: a.Pool(), DNSName: host}); (err == nil) != want {
			t.Errorf("%s: %v, want valid = %t", host, err, want)
		}
	}
	other, _ := issue(t, "a.example")
	if _, err := c.Leaf.Verify(x509.VerifyOptions{Roots: other.Pool()}); err == nil {
		t.Error("another authority vouches for the certificate")
	}
	if _, err := a.Issue(); err == nil {
		t.Error("a certificate was issued for no host")
	}
}

func TestOpenSSLVerifies(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("openssl is not installed")
	}
	a, c := issue(t, "a.example")
	chain, key, err := EncodePEM(c)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := tls.X509KeyPair(chain, key); err != nil {
		t.Fatal(err)
	}
	root, leaf := filepath.Join(t.TempDir(), "root.pem"), filepath.Join(t.TempDir(), "leaf.pem")
	for path, content := range map[string][]byte{root: a.PEM(), leaf: chain} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	verify := exec.CommandContext(t.Context(), "openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", root, leaf)
	if out, err := verify.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
