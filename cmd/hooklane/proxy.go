package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/dataplane/dial"
	"hooklane/dataplane/proxy"
	"hooklane/internal/model"
	"hooklane/internal/task"
	"hooklane/resolver"
)

type proxyCommand struct {
	Config    string           `placeholder:"FILE" help:"A YAML file whose keys are these flags' names."`
	Listen    settings.Address `default:"127.0.0.1:8080" help:"Where the proxy listens. Beyond loopback it needs --proxy-user or --client-ca-file."`
	OpsListen settings.Address `default:"127.0.0.1:8081" help:"Where /metrics, /health, /ready and pprof listen. They ask for no credentials."`
	Log       logFlags         `embed:""`

	ProxyUser    []proxy.User `group:"Clients" placeholder:"NAME:PASSWORD" help:"Clients that may use the proxy. Give them in an environment variable, since other users of a machine can read a command line."`
	ClientCAFile string       `group:"Clients" name:"client-ca-file" placeholder:"FILE" help:"A client with a certificate from these PEM authorities may use the proxy too. Needs --tls-cert."`
	Cert         certFlags    `group:"Clients" embed:""`

	AllowHost []proxy.HostPattern `group:"Rules" placeholder:"HOST" help:"The only hosts that clients may name, such as api.example.com or *.example.com. Nodes name addresses, so leave it out for them. By default, any."`
	DenyHost  []proxy.HostPattern `group:"Rules" placeholder:"HOST" help:"Hosts that clients may not name. A deny beats an allow."`
	AllowPort []proxy.PortRange   `group:"Rules" placeholder:"PORT" help:"The only ports that clients may reach, such as 443 or 8000-8999. By default, any."`
	DenyPort  []proxy.PortRange   `group:"Rules" placeholder:"PORT" help:"Ports that clients may not reach."`

	MaxTunnels        int            `group:"Limits" default:"0" help:"Tunnels and plain requests at once; further ones get a 503. 0 means a third of the limit on open files."`
	TunnelIdleTimeout model.Duration `group:"Limits" default:"5m" help:"A tunnel that carries no byte for this long is closed. Keep it above the nodes' --idle-timeout."`
	DrainTimeout      model.Duration `group:"Limits" default:"30s" help:"How long tunnels that are in use may stay open when the proxy stops."`

	Dial dialFlags `embed:"" group:"Egress"`
}

// Validate is kong's hook for what no single value's type can check.
func (c *proxyCommand) Validate() error {
	switch {
	case !c.Listen.IsLoopback() && len(c.ProxyUser) == 0 && c.ClientCAFile == "":
		return errors.New("--listen is beyond loopback, where anyone could use the proxy: " +
			"give --proxy-user or --client-ca-file")
	case c.ClientCAFile != "" && c.Cert.TLSCert == "":
		return errors.New("--client-ca-file needs --tls-cert and --tls-key")
	case c.MaxTunnels < 0:
		return errors.New("--max-tunnels must not be negative")
	case c.TunnelIdleTimeout == 0:
		return errors.New("--tunnel-idle-timeout must be more than 0")
	}
	return cmp.Or(c.Cert.check(), c.Dial.check())
}

func (c *proxyCommand) Run(ctx context.Context) error {
	log, set := c.Log.logger(), newMetrics()
	resolving, err := c.Dial.resolverConfig(set)
	if err != nil {
		return err
	}
	names, err := resolver.New(resolving)
	if err != nil {
		return err
	}
	defer names.Close()
	dialing := c.Dial.dialing(names)
	dialing.Metrics, dialing.Logger = set, log
	dialer, err := dial.New(dialing)
	if err != nil {
		return err
	}
	defer dialer.Close()
	server, err := proxy.New(proxy.Config{
		Dialer: dialer, Users: c.ProxyUser, TrustCertificates: c.ClientCAFile != "",
		Rules:      proxy.Rules{AllowHosts: c.AllowHost, DenyHosts: c.DenyHost, AllowPorts: c.AllowPort, DenyPorts: c.DenyPort},
		MaxTunnels: c.MaxTunnels, IdleTimeout: time.Duration(c.TunnelIdleTimeout), DrainTimeout: time.Duration(c.DrainTimeout),
		Metrics: set, Logger: log,
	})
	if err != nil {
		return err
	}
	listener, err := c.listen(log)
	if err != nil {
		return err
	}
	defer listener.Close()
	ops, err := net.Listen("tcp", string(c.OpsListen))
	if err != nil {
		return fmt.Errorf("--ops-listen: %w", err)
	}
	log.Info("listening", "proxy", listener.Addr().String(), "ops", ops.Addr().String(), "version", version())
	ready := func(context.Context) error {
		if ctx.Err() != nil {
			return errors.New("stopping")
		}
		return nil
	}
	return task.RunInLayers(ctx,
		[]task.Func{func(ctx context.Context) error { return serveHTTP(ctx, ops, opsHandler(set, ready), log) }},
		[]task.Func{func(ctx context.Context) error { return server.Serve(ctx, listener) }})
}

func (c *proxyCommand) listen(log *slog.Logger) (net.Listener, error) {
	config, err := c.Cert.serverTLS(log)
	if err != nil {
		return nil, err
	}
	if c.ClientCAFile != "" {
		if config.ClientCAs, err = readRoots(c.ClientCAFile); err != nil {
			return nil, fmt.Errorf("--client-ca-file: %w", err)
		}
		config.ClientAuth = tls.VerifyClientCertIfGiven // a client without a certificate is told why, or may have a password
	}
	if config == nil && !c.Listen.IsLoopback() {
		log.Warn("without --tls-cert, clients send their passwords unencrypted")
	}
	return listenOn(c.Listen, config)
}
