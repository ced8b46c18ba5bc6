package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/alecthomas/kong"

	"hooklane/cmd/hooklane/internal/listen"
	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/internal/certs"
	"hooklane/internal/model"
)

type listenCommand struct {
	Config  string           `placeholder:"FILE" help:"A YAML file whose keys are these flags' names."`
	Addr    settings.Address `default:"127.0.0.1:9000" help:"Where to listen. Every path receives."`
	Secret  string           `placeholder:"whsec_..." help:"The endpoint's secret; a bad signature then gets 401. By default nothing is checked."`
	WriteCA string           `name:"write-ca" placeholder:"FILE" help:"Serve HTTPS under a throw-away authority, and write its certificate here for serve's --ca-file. By default, plain HTTP."`
}

func (c *listenCommand) Run(ctx context.Context) error {
	var secret model.Secret
	if c.Secret != "" {
		var err error
		if secret, err = model.ParseSecret(c.Secret); err != nil {
			return fmt.Errorf("--secret %w", err)
		}
	}
	listener, err := net.Listen("tcp", string(c.Addr))
	if err != nil {
		return fmt.Errorf("--addr: %w", err)
	}
	defer listener.Close()
	scheme := "http"
	if c.WriteCA != "" {
		config, err := c.throwAwayTLS()
		if err != nil {
			return fmt.Errorf("--write-ca: %w", err)
		}
		scheme, listener = "https", tls.NewListener(listener, config)
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	log.Info("listening", "url", scheme+"://"+listener.Addr().String(), "verifying", secret != nil)
	return serveHTTP(ctx, listener, listen.New(secret, os.Stdout), log)
}

// throwAwayTLS keeps the authority's key in memory, so that trusting the file
// trusts nothing but this process.
func (c *listenCommand) throwAwayTLS() (*tls.Config, error) {
	authority, err := certs.NewAuthority()
	if err != nil {
		return nil, err
	}
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	if host := c.Addr.Host(); host != "" {
		hosts = append(hosts, host)
	}
	certificate, err := authority.Issue(hosts...)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	return config, os.WriteFile(kong.ExpandPath(c.WriteCA), authority.PEM(), 0o644)
}
