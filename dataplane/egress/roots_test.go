package egress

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
	pools, ca := rootPools{base: x509.NewCertPool()}, string(authority.PEM())
	first, _ := pools.with(ca)
	if again, _ := pools.with(ca); again != first || first.Equal(pools.base) {
		t.Error("the pool was made twice, or is the node's own")
	}
	for i := range 2 * maxRootPools {
		if other, _ := pools.with(ca + strings.Repeat("\n", i+1)); other == first || len(pools.recent) > maxRootPools {
			t.Fatalf("after %d others, %d are kept", i, len(pools.recent))
		}
	}
}
