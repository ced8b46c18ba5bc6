package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"hooklane/loadtest/conventional"
	"hooklane/loadtest/farm"
)

type farmCommand struct {
	Control string `default:"127.0.0.1:7000" help:"Where runs connect. Nothing there is encrypted, so keep it on a private network."`
	Listen  string `default:"127.0.0.1:8443" help:"Where the receivers listen."`
	Domain  string `required:"" placeholder:"NAME" help:"A domain whose every name leads the nodes to --listen. With an IP address in its place, all endpoints share connections."`
	Token   string `required:"" env:"HOOKLANE_LOAD_FARM_TOKEN" placeholder:"TEXT" help:"What runs must give as --farm-token."`
}

func (c *farmCommand) Run(ctx context.Context, log *slog.Logger) error {
	if c.Token == "" {
		return errors.New("--token must not be empty")
	}
	control, err := net.Listen("tcp", c.Control)
	if err != nil {
		return fmt.Errorf("--control: %w", err)
	}
	log.Info("listening", "control", control.Addr().String())
	return farm.Host(ctx, control, c.Token, farm.Site{Listen: c.Listen, Domain: c.Domain}, log)
}

type receiversCommand struct {
	Address string `help:"Listen here, in place of loopback, and use no host names."`
}

func (c *receiversCommand) Run() error {
	site := farm.LocalSite()
	if c.Address != "" {
		site = farm.Site{Listen: net.JoinHostPort(c.Address, "0"), Domain: c.Address}
	}
	return farm.Serve(os.Stdin, os.Stdout, site)
}

type conventionalCommand struct{}

func (conventionalCommand) Run(ctx context.Context) error {
	var config conventional.Config
	if err := json.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return err
	}
	return conventional.Run(ctx, config)
}
