package conns

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"

	"hooklane/internal/model"
	"hooklane/resolver"
)

const (
	maxSessions  = 1 << 16
	maxRootPools = 64 // each is a copy of all the node's roots
)

// The names of HTTP's versions in TLS.
const (
	HTTP1 = "http/1.1"
	HTTP2 = "h2"
)

// ErrURL marks a URL that this node does not allow.
var ErrURL = errors.New("url")

// ParseURL checks a URL against this node's rules. Its error wraps ErrURL.
func (p *Pool) ParseURL(raw string) (resolver.URL, error) {
	url, err := resolver.ParseURL(raw, p.cfg.AllowHTTP)
	if err != nil {
		return url, fmt.Errorf("%w %w", ErrURL, err)
	}
	return url, nil
}

// Identity is whom an endpoint trusts in TLS, which certificate it presents, and for a queue how it logs in.
// Connections and TLS sessions are shared only by equal identities. Otherwise a tenant could name another
// tenant's server, and be let in on that tenant's client certificate or login.
type Identity struct {
	key  string // a digest of the settings; empty for a webhook with no TLS settings of its own
	kind kind
	// load is first called at a handshake, since parsing keys in Pool.Identity would hold up other endpoints.
	load func() (credentials, error)
}

type credentials struct {
	roots       *x509.CertPool
	certificate *tls.Certificate
}

// Identity returns the identity of an endpoint.
func (p *Pool) Identity(t model.Target) *Identity {
	id := new(Identity)
	ca, chain, key := t.CA, t.Auth.Certificate, t.Auth.Key
	switch {
	case t.Destination != nil:
		id.kind = queueKind
		settings, _ := json.Marshal(model.Target{Destination: t.Destination, Auth: t.Auth, CA: ca}) // plain data
		id.key = model.DeriveID("", string(settings))
	case ca != "" || chain != "":
		id.key = model.DeriveID("", ca, chain, key)
	}
	id.load = sync.OnceValues(func() (credentials, error) {
		roots, err := p.rootsWith(ca)
		if err != nil || chain == "" {
			return credentials{roots: roots}, err
		}
		pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
		if err != nil {
			return credentials{}, errors.New("the endpoint's client certificate cannot be read: set it again")
		}
		return credentials{roots, &pair}, nil
	})
	return id
}

// rootsWith returns the node's roots plus an endpoint's ca_certificate. Endpoints with the same one share the result.
func (p *Pool) rootsWith(ca string) (*x509.CertPool, error) {
	if ca == "" {
		return p.cfg.Roots, nil
	}
	if roots, cached := p.roots.Get(ca); cached {
		return roots, nil
	}
	roots := p.cfg.Roots.Clone()
	if !roots.AppendCertsFromPEM([]byte(ca)) {
		return nil, errors.New("the endpoint's ca_certificate cannot be read: set it again")
	}
	p.roots.Add(ca, roots)
	return roots, nil
}

// Route is a server, and how an endpoint connects to it.
type Route struct {
	origin
	identity *Identity
	shard    uint8
}

// origin is what idle connections are found by. It holds the name and not the address,
// because two names on one address may have different certificates.
type origin struct {
	Host        string
	identityKey string
	alpn        string // also without TLS, so that a connection goes only to a user that speaks its protocol
	Port        uint16
	TLS         bool
}

// Route returns the route to a URL's server. alpn is the protocol to ask for in TLS, and may be empty.
func (id *Identity) Route(to resolver.URL, alpn string) Route {
	o := origin{to.Host, id.key, alpn, to.Port, to.TLS}
	return Route{origin: o, identity: id, shard: uint8(maphash.Comparable(shardSeed, o) % shardCount)}
}

var shardSeed = maphash.MakeSeed()

func (p *Pool) tlsConfig(route *Route) (*tls.Config, error) {
	creds, err := route.identity.load()
	config := &tls.Config{
		ServerName:         route.Host, // also the key of its session
		RootCAs:            creds.roots,
		MinVersion:         tls.VersionTLS12,
		ClientSessionCache: identitySessions{p.sessions, route.identityKey + "/"},

		DynamicRecordSizingDisabled: true, // or a 2 KB request is two records and two writes
	}
	if route.alpn != "" {
		config.NextProtos = []string{route.alpn}
	}
	if route.alpn == HTTP1 { // IIS and Azure ask for a client certificate after the request
		config.Renegotiation = tls.RenegotiateOnceAsClient
	}
	if creds.certificate != nil { // it is presented whichever authorities the server names, as curl does
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return creds.certificate, nil
		}
	}
	return config, err
}

// identitySessions is one identity's part of the pool's TLS session cache.
type identitySessions struct {
	all    tls.ClientSessionCache
	prefix string
}

func (s identitySessions) Get(host string) (*tls.ClientSessionState, bool) {
	return s.all.Get(s.prefix + host)
}

func (s identitySessions) Put(host string, state *tls.ClientSessionState) {
	s.all.Put(s.prefix+host, state)
}
