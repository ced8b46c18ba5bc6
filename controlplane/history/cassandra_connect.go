package history

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"hooklane/controlplane/internal/serverurl"
)

const cassandraTimeout = 5 * time.Second

var keyspacePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}$`)

// passwordAuthenticators are the server classes that expect a password. By default the driver would send it to any.
var passwordAuthenticators = []string{
	"com.amazon.helenus.auth.HelenusAuthenticator",
	"com.datastax.bdp.cassandra.auth.DseAuthenticator",
	"com.ericsson.bss.cassandra.ecaudit.auth.AuditAuthenticator",
	"com.ericsson.bss.cassandra.ecaudit.auth.AuditPasswordAuthenticator",
	"com.instaclustr.cassandra.auth.InstaclustrPasswordAuthenticator",
	"com.instaclustr.cassandra.auth.SharedSecretAuthenticator",
	"com.scylladb.auth.SaslauthdAuthenticator",
	"com.scylladb.auth.TransitionalAuthenticator",
	"io.aiven.cassandra.auth.AivenAuthenticator",
	"org.apache.cassandra.auth.PasswordAuthenticator",
}

// cassandraURL is cassandra://[USER:PASSWORD@]HOST[:PORT],…[/KEYSPACE][?OPTIONS].
type cassandraURL struct {
	cluster  *gocql.ClusterConfig
	keyspace string
	localDC  string
	replicas int // of a keyspace that has to be made; zero for one on each node, up to 3
	tls      serverurl.TLS
}

func parseCassandraURL(text string) (c cassandraURL, err error) {
	hosts, u, err := serverurl.Parse(text, "cassandra://USER:PASSWORD@HOST:9042,HOST:9042/KEYSPACE")
	if err != nil {
		return c, err
	}
	c.keyspace = cmp.Or(strings.ToLower(strings.Trim(u.Path, "/")), "hooklane")
	if !keyspacePattern.MatchString(c.keyspace) {
		return c, errors.New("must name a keyspace of up to 48 letters, digits and underscores")
	}
	c.cluster = gocql.NewCluster(hosts...)
	c.cluster.Consistency, c.cluster.ProtoVersion = gocql.LocalQuorum, 4
	c.cluster.Timeout, c.cluster.ConnectTimeout, c.cluster.ReconnectInterval = cassandraTimeout, cassandraTimeout, 2*time.Second
	// Routing by token needs only the keyspaces. By default the driver would load every table in the cluster.
	c.cluster.Metadata.CacheMode = gocql.KeyspaceOnly
	if password, _ := u.User.Password(); u.User != nil {
		c.cluster.Authenticator = gocql.PasswordAuthenticator{
			Username: u.User.Username(), Password: password, AllowedAuthenticators: passwordAuthenticators,
		}
	}
	return c, c.readOptions(u.Query())
}

func (c *cassandraURL) readOptions(options url.Values) error {
	for given := range options {
		name, value := strings.ToLower(given), strings.TrimSpace(options.Get(given))
		switch known, err := c.tls.ReadOption(name, value); {
		case err != nil:
			return err
		case known:
		case name == "dc":
			c.localDC = value
		case name == "replicas":
			c.replicas, err = strconv.Atoi(value)
			if err != nil || c.replicas < 1 {
				return errors.New("must have a number from 1 for replicas")
			}
		default:
			return errors.New("has an option other than dc, replicas, tls, ca, cert, key and server_name")
		}
	}
	return nil
}

// connect makes a new host policy, since a policy serves only one session.
func (c *cassandraURL) connect(keyspace string) (*gocql.Session, error) {
	cluster, hosts := *c.cluster, gocql.RoundRobinHostPolicy()
	if c.localDC != "" {
		hosts = gocql.DCAwareRoundRobinPolicy(c.localDC)
	}
	cluster.Keyspace, cluster.PoolConfig.HostSelectionPolicy = keyspace, gocql.TokenAwareHostPolicy(hosts)
	if c.tls.On {
		dialer, err := newCassandraDialer(c.tls, cluster.Hosts)
		if err != nil {
			return nil, err
		}
		cluster.HostDialer = dialer
	}
	return cluster.CreateSession()
}

// newCassandraDialer reads the options' files. hosts are those of the URL.
func newCassandraDialer(options serverurl.TLS, hosts []string) (_ *cassandraDialer, err error) {
	d := &cassandraDialer{resolver: net.DefaultResolver}
	for _, host := range append([]string{options.ServerName}, hosts...) {
		if name := hostOf(host); name != "" && !isAddress(name) {
			d.names = append(d.names, name)
		}
	}
	d.config, err = options.Config()
	return d, err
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
