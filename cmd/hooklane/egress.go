package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/conns"
	"hooklane/dataplane/dial"
	"hooklane/dataplane/node"
	"hooklane/internal/model"
)

type egressFlags struct {
	dialFlags

	AllowHTTP bool   `name:"allow-http" help:"Accept http:// endpoints, whose payloads travel unencrypted. By default, only https://."`
	CAFile    string `name:"ca-file" placeholder:"FILE" help:"PEM certificates to trust beside the system's."`

	SvixHeaders bool `help:"Also send svix-id, svix-timestamp and svix-signature, for receivers that read those by name."`

	EgressProxy         []dial.Proxy `placeholder:"URL" help:"Connect through these CONNECT proxies, in turn: http://USER:PASSWORD@HOST:PORT or https://…. Give a password in an environment variable, since other users of a machine can read a command line."`
	EgressProxyCAFile   string       `name:"egress-proxy-ca-file" placeholder:"FILE" help:"PEM certificates that the proxies' certificates are checked against, in place of the system's."`
	EgressProxyCertFile string       `placeholder:"FILE" help:"A PEM client certificate for the proxies. It is read for each full handshake, so it can be renewed in place."`
	EgressProxyKeyFile  string       `placeholder:"FILE" help:"The client certificate's PEM key, not encrypted. By default it is in the certificate's file."`

	IdleTimeout    model.Duration `default:"90s" help:"How long an unused connection is kept. Longer saves handshakes and holds more sockets."`
	ConnectionAge  model.Duration `default:"10m" help:"How long a connection is reused, and so how long a busy endpoint takes to follow a change in DNS."`
	MaxConnections int            `default:"0" help:"The most outgoing connections, for webhooks, OAuth token requests and queue destinations together. At the limit, an idle connection is closed to make room. 0 means three quarters of the limit on open files, up to 200,000. It is lowered to the open files that the stores and the listeners leave."`
	MaxHandshakes  int            `default:"0" help:"The most TLS handshakes that compute at once. Further handshakes wait, and tenants take turns. 0 means one for each core."`
}

func (f *egressFlags) check() error {
	hasTLSProxy := slices.ContainsFunc(f.EgressProxy, func(p dial.Proxy) bool { return p.TLS != nil })
	switch {
	case f.EgressProxyCAFile+f.EgressProxyCertFile != "" && !hasTLSProxy:
		return errors.New("--egress-proxy-ca-file and --egress-proxy-cert-file need an --egress-proxy that starts " +
			"with https://")
	case f.EgressProxyKeyFile != "" && f.EgressProxyCertFile == "":
		return errors.New("--egress-proxy-key-file needs --egress-proxy-cert-file")
	case f.IdleTimeout == 0:
		return errors.New("--idle-timeout must be more than 0")
	case f.ConnectionAge == 0:
		return errors.New("--connection-age must be more than 0")
	case f.MaxConnections < 0:
		return errors.New("--max-connections must not be negative")
	case f.MaxHandshakes < 0:
		return errors.New("--max-handshakes must not be negative")
	}
	return f.dialFlags.check()
}

func (f *egressFlags) proxies() ([]dial.Proxy, error) {
	config, err := tlsFiles{"--egress-proxy", f.EgressProxyCAFile, f.EgressProxyCertFile, f.EgressProxyKeyFile}.config()
	if err != nil {
		return nil, err
	}
	for _, p := range f.EgressProxy {
		if p.TLS != nil {
			p.TLS.RootCAs, p.TLS.GetClientCertificate = config.RootCAs, config.GetClientCertificate
		}
	}
	return f.EgressProxy, nil
}

func (f *egressFlags) config(files descriptors, set *metrics.Set, log *slog.Logger) (cfg node.EgressConfig, err error) {
	if cfg.Resolver, err = f.resolverConfig(set); err != nil {
		return cfg, err
	}
	roots, err := f.roots()
	if err != nil {
		return cfg, fmt.Errorf("--ca-file: %w", err)
	}
	if len(f.EgressProxy) > 0 && len(f.EgressIP) > 0 {
		log.Warn("--egress-ip is not used beside --egress-proxy: give it to the proxies, " +
			"and publish their addresses at /v1/egress_ips")
	}
	if f.MaxConnections > files.egress {
		log.Warn("--max-connections is more than the limit on open files leaves room for", "connections", files.egress,
			"open_files", files.limit)
	}
	dialing := f.dialing(nil)
	dialing.HighestDescriptor, cfg.Resolver.HighestDescriptor = files.highestSocket(), files.highestSocket()
	if dialing.Proxies, err = f.proxies(); err != nil {
		return cfg, err
	}
	cfg.UserAgent, cfg.SvixHeaders = "Hooklane/"+version(), f.SvixHeaders
	cfg.Conns = conns.Config{
		Dial: dialing, Roots: roots, AllowHTTP: f.AllowHTTP,
		IdleTimeout: time.Duration(f.IdleTimeout), MaxAge: time.Duration(f.ConnectionAge),
		MaxConns: files.egress, MaxHandshakes: f.MaxHandshakes,
		Metrics: set, Logger: log,
	}
	return cfg, nil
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
	text, err := readPEM(f.CAFile)
	if err == nil && !roots.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no certificate in PEM form, which starts with -----BEGIN CERTIFICATE-----", f.CAFile)
	}
	return roots, err
}
