package history

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// cassandraTLS holds the URL's options for TLS.
type cassandraTLS struct {
	caFile, certFile, keyFile string
	serverName                string
}

// dialer reads the files. hosts are those of the URL.
func (o *cassandraTLS) dialer(hosts []string) (*cassandraDialer, error) {
	d := &cassandraDialer{config: &tls.Config{MinVersion: tls.VersionTLS12}, resolver: net.DefaultResolver}
	for _, host := range append([]string{o.serverName}, hosts...) {
		if name := hostOf(host); name != "" && !isAddress(name) {
			d.names = append(d.names, name)
		}
	}
	if o.caFile != "" {
		text, err := os.ReadFile(o.caFile)
		if err != nil {
			return nil, fmt.Errorf("the option ca: %w", err)
		}
		d.config.RootCAs = x509.NewCertPool()
		if !d.config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("the option ca: %s has no certificate in PEM form", o.caFile)
		}
	}
	if o.certFile != "" || o.keyFile != "" {
		pair, err := tls.LoadX509KeyPair(o.certFile, o.keyFile)
		if err != nil {
			return nil, fmt.Errorf("the options cert and key: %w", err)
		}
		d.config.Certificates = []tls.Certificate{pair}
	}
	return d, nil
}

// cassandraDialer opens TLS connections to nodes. The driver knows a node only by the address that
// the cluster reports, and by itself would verify the certificate for that, which few certificates hold.
//
// Every handshake has Go's usual verification, for one name. If the certificate is for another
// name that the node may have, the dialer connects again and verifies for that one.
type cassandraDialer struct {
	config   *tls.Config
	names    []string // that the operator gave: server_name, and the URL's hosts that are no addresses
	resolver *net.Resolver
}

// DialHost implements gocql.HostDialer.
func (d *cassandraDialer) DialHost(ctx context.Context, host *gocql.HostInfo) (*gocql.DialedHost, error) {
	conn, err := d.dial(ctx, host.ConnectAddressAndPort(), hostOf(host.HostnameAndPort()))
	if err != nil {
		return nil, err
	}
	return &gocql.DialedHost{Conn: conn, DisableCoalesce: true}, nil // coalescing needs writev, which TLS lacks
}

// dial takes the name that the driver knows the node by, which is usually its address.
func (d *cassandraDialer) dial(ctx context.Context, address, name string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cassandraTimeout)
	defer cancel()
	conn, err := d.handshake(ctx, address, name)
	mismatch, ok := errors.AsType[x509.HostnameError](err)
	if !ok {
		return conn, err
	}
	name, ok = d.acceptedName(ctx, mismatch.Certificate, address)
	if !ok {
		return nil, fmt.Errorf("%w; name the node in the URL as its certificate does, or give the option server_name", err)
	}
	return d.handshake(ctx, address, name)
}

func (d *cassandraDialer) handshake(ctx context.Context, address, name string) (net.Conn, error) {
	dialer := tls.Dialer{Config: d.config.Clone()}
	dialer.Config.ServerName = name
	return dialer.DialContext(ctx, "tcp", address)
}

// acceptedName picks from a certificate, which is not verified yet, a name that the node at an address may have.
func (d *cassandraDialer) acceptedName(ctx context.Context, certificate *x509.Certificate, address string) (string, bool) {
	for _, name := range d.names {
		if certificate.VerifyHostname(name) == nil {
			return name, true
		}
	}
	// A node that the URL leaves out may have a name of its own, beside one that is in it. That
	// counts only under the cluster's own authority: a public one also certifies a domain's other users.
	if d.config.RootCAs == nil {
		return "", false
	}
	for _, name := range certificate.DNSNames {
		if d.sharesDomain(name) && d.resolvesTo(ctx, name, hostOf(address)) {
			return name, true
		}
	}
	return "", false
}

// sharesDomain reports whether a name differs from a given one only in its first label.
func (d *cassandraDialer) sharesDomain(name string) bool {
	_, domain, _ := strings.Cut(name, ".")
	return slices.ContainsFunc(d.names, func(given string) bool {
		_, givenDomain, _ := strings.Cut(strings.TrimSuffix(given, "."), ".")
		return strings.EqualFold(domain, givenDomain)
	})
}

func (d *cassandraDialer) resolvesTo(ctx context.Context, name, ip string) bool {
	found, _ := d.resolver.LookupHost(ctx, name) // a name that cannot be looked up is not accepted
	return slices.Contains(found, ip)
}

// hostOf takes a host with or without its port.
func hostOf(hostPort string) string {
	if host, _, err := net.SplitHostPort(hostPort); err == nil {
		return host
	}
	return hostPort
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
