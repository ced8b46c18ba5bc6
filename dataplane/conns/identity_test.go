package conns

import (
	"crypto/x509"
	"strings"
	"testing"

	"hooklane/internal/certs"
)

func TestOnlyEndpointsWithTheSameAuthorityShareAPool(t *testing.T) {
	authority, err := certs.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	base, ca := x509.NewCertPool(), string(authority.PEM())
	p := newPool(t, Config{Roots: base})
	first, _ := p.rootsWith(ca)
	if again, _ := p.rootsWith(ca); again != first || first.Equal(base) {
		t.Error("the pool was made twice, or is the node's own")
	}
	for i := range 2 * maxRootPools {
		if other, _ := p.rootsWith(ca + strings.Repeat("\n", i+1)); other == first || p.roots.Len() > maxRootPools {
			t.Fatalf("after %d others, %d are kept", i, p.roots.Len())
		}
	}
}
