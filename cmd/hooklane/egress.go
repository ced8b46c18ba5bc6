package main

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"runtime"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/alecthomas/kong"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/dataplane/egress"
	"hooklane/internal/model"
	"hooklane/resolver"
)

type egressFlags struct {
	AllowCIDR []settings.Network   `name:"allow-cidr" placeholder:"CIDR" help:"Private or reserved addresses that may be sent to. Every tenant can then reach them. By default, none."`
	DenyCIDR  []settings.Network   `name:"deny-cidr" placeholder:"CIDR" help:"Further addresses that are never sent to. A deny beats an allow."`
	AllowHTTP bool                 `name:"allow-http" help:"Accept http:// endpoints, whose payloads travel unencrypted. By default, only https://."`
	CAFile    string               `name:"ca-file" placeholder:"FILE" help:"PEM certificates to trust beside the system's."`
	DNSServer []settings.DNSServer `name:"dns-server" placeholder:"IP:PORT" help:"Resolve endpoints' names here. By default, the servers in /etc/resolv.conf."`

	ConnectTimeout model.Duration `default:"3s" help:"How long connecting may take before the attempt fails."`
	IdleTimeout    model.Duration `default:"90s" help:"How long an unused connection is kept. Longer saves handshakes and holds more sockets."`
	ConnectionAge  model.Duration `default:"10m" help:"How long a connection is reused, and so how long a busy endpoint takes to follow a change in DNS."`
	MaxConnections int            `default:"0" help:"The most connections to receivers; at the limit the longest idle is closed. 0 means three quarters of the limit on open files, up to 200,000."`
	MaxHandshakes  int            `default:"0" help:"The most TLS handshakes that compute at once; further ones wait. 0 means one for each core."`
}

func (f *egressFlags) check() error {
	switch {
	case f.ConnectTimeout == 0:
		return errors.New("--connect-timeout must be more than 0")
	case f.IdleTimeout == 0:
		return errors.New("--idle-timeout must be more than 0")
	case f.ConnectionAge == 0:
		return errors.New("--connection-age must be more than 0")
	case f.MaxConnections < 0:
		return errors.New("--max-connections must not be negative")
	case f.MaxHandshakes < 0:
		return errors.New("--max-handshakes must not be negative")
	}
	return nil
}

func (f *egressFlags) guard() *resolver.Guard {
	return resolver.NewGuard(prefixes(f.AllowCIDR), prefixes(f.DenyCIDR))
}

func prefixes(networks []settings.Network) (all []netip.Prefix) {
	for _, n := range networks {
		all = append(all, n.Prefix)
	}
	return all
}

func (f *egressFlags) resolver(set *metrics.Set) (*resolver.Resolver, error) {
	config := resolver.Config{HostsFile: "/etc/hosts", Guard: f.guard(), Metrics: set}
	for _, server := range f.DNSServer {
		config.Servers = append(config.Servers, server.AddrPort)
	}
	return resolver.New(config)
}

func (f *egressFlags) client(names *resolver.Resolver, set *metrics.Set, log *slog.Logger) (*egress.Client, error) {
	roots, err := f.roots()
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	return egress.New(egress.Config{
		Resolver: names, Roots: roots, AllowHTTP: f.AllowHTTP, UserAgent: "Hooklane/" + version(),
		ConnectTimeout: time.Duration(f.ConnectTimeout), IdleTimeout: time.Duration(f.IdleTimeout),
		MaxAge: time.Duration(f.ConnectionAge), MaxConns: f.MaxConnections, MaxHandshakes: f.MaxHandshakes,
		Metrics: set, Logger: log,
	})
}

// systemRoots returns the roots that the machine trusts. On macOS, Go would hand
// certificates to the system's verifier, which fetches the URLs that a receiver
// puts in them, unchecked by the guard. So there they come from the system's file.
func systemRoots() (*x509.CertPool, error) {
	if runtime.GOOS != "darwin" {
		return x509.SystemCertPool()
	}
	roots := x509.NewCertPool()
	text, err := os.ReadFile("/etc/ssl/cert.pem")
	roots.AppendCertsFromPEM(text)
	return roots, err
}

func (f *egressFlags) roots() (*x509.CertPool, error) {
	roots, err := systemRoots()
	if err != nil || f.CAFile == "" {
		return roots, err
	}
	text, err := os.ReadFile(kong.ExpandPath(f.CAFile))
	if err != nil {
		return nil, err
	}
	// Files that were joined can hold a byte-order mark before any certificate.
	if !roots.AppendCertsFromPEM(bytes.ReplaceAll(text, []byte("\ufeff"), nil)) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form, which starts with -----BEGIN CERTIFICATE-----", f.CAFile)
	}
	return roots, nil
}
