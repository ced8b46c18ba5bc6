package proxy

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
)

// User is a client that has a password.
type User struct {
	name string
	hash [sha256.Size]byte // of NAME:PASSWORD, so that comparing reveals not even its length
}

// UnmarshalText reads NAME:PASSWORD. Its error quotes neither.
func (u *User) UnmarshalText(text []byte) error {
	name, password, _ := strings.Cut(string(text), ":")
	if name == "" || password == "" {
		return errors.New("a user is written NAME:PASSWORD, with no comma in either")
	}
	*u = User{name, sha256.Sum256(text)}
	return nil
}

// identify returns who has made a request. The name is empty if the proxy is open to all.
func (s *Server) identify(r *http.Request) (name string, _ *refusal) {
	if s.cfg.TrustCertificates && r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		leaf := r.TLS.VerifiedChains[0][0]
		return cmp.Or(leaf.Subject.CommonName, strings.Join(leaf.DNSNames, " "), leaf.SerialNumber.String()), nil
	}
	if len(s.cfg.Users) == 0 {
		if s.cfg.TrustCertificates {
			return "", denied("a client certificate is required")
		}
		return "", nil
	}
	scheme, encoded, _ := strings.Cut(r.Header.Get("Proxy-Authorization"), " ")
	given, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err == nil && strings.EqualFold(scheme, "Basic") {
		hash := sha256.Sum256(given)
		for _, u := range s.cfg.Users {
			if subtle.ConstantTimeCompare(hash[:], u.hash[:]) == 1 {
				return u.name, nil
			}
		}
	}
	why := denied("the proxy's user name or password is missing or wrong")
	why.challenge = true
	return "", why
}
