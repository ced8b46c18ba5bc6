package egress

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"sync"

	"hooklane/internal/model"
)

// identity is whom an endpoint trusts in TLS, and what it presents. Connections
// and sessions are shared only within one, or a tenant could name another's
// server and ride on its client certificate.
type identity struct {
	key      string // empty for endpoints with neither
	sessions tls.ClientSessionCache
	load     func() (credentials, error) // at the first dial, since parsing keys would hold up the scheduler
}

type credentials struct {
	roots       *x509.CertPool
	certificate *tls.Certificate
}

func (c *Client) identityOf(t model.Target) *identity {
	ca, chain, key := t.CA, t.Auth.Certificate, t.Auth.Key
	if ca == "" && chain == "" {
		return c.anonymous
	}
	id := &identity{key: model.DeriveID("", ca, chain, key)}
	id.sessions = keyedSessions{c.sessions, id.key}
	id.load = sync.OnceValues(func() (creds credentials, err error) {
		if creds.roots, err = c.roots.with(ca); err != nil || chain == "" {
			return creds, err
		}
		pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
		if err != nil {
			return creds, errors.New("the endpoint's client certificate cannot be read: set it again")
		}
		return credentials{creds.roots, &pair}, nil
	})
	return id
}

func (id *identity) config(host string) (*tls.Config, error) {
	creds, err := id.load()
	config := &tls.Config{
		ServerName:         host, // also the key of its session
		RootCAs:            creds.roots,
		MinVersion:         tls.VersionTLS12,
		NextProtos:         []string{"http/1.1"},
		ClientSessionCache: id.sessions,
		Renegotiation:      tls.RenegotiateOnceAsClient, // IIS and Azure ask after the request

		DynamicRecordSizingDisabled: true, // or a 2 KB request is two records and two writes
	}
	if creds.certificate != nil { // whichever authorities the server names, as curl does
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return creds.certificate, nil }
	}
	return config, err
}

// keyedSessions is an identity's part of the client's cache.
type keyedSessions struct {
	all tls.ClientSessionCache
	key string
}

func (s keyedSessions) Get(host string) (*tls.ClientSessionState, bool) {
	return s.all.Get(s.key + "/" + host)
}

func (s keyedSessions) Put(host string, state *tls.ClientSessionState) {
	s.all.Put(s.key+"/"+host, state)
}
