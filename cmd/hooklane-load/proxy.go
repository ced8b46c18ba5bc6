package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"hooklane/loadtest/rig"
	"hooklane/loadtest/tunnels"
)

type proxyCommand struct {
	JSON     bool            `help:"Print the figures as JSON."`
	Hooklane string          `type:"existingfile" placeholder:"PATH" help:"The binary to test, as for run."`
	Peer     []string        `sep:"none" placeholder:"COMMAND" help:"Starts another proxy to measure in the same run. It must listen on 127.0.0.1:{port}, and allow 127.0.0.1. Repeatable."`
	Options  tunnels.Options `embed:""`
}

func (c *proxyCommand) Run(ctx context.Context, log *slog.Logger) error {
	dir, err := os.MkdirTemp("", "hooklane-load-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := rig.FindBinary(ctx, c.Hooklane, dir, log)
	if err != nil {
		return err
	}
	command := []string{binary, "proxy", "--listen={port}", "--ops-listen=0", "--allow-cidr=127.0.0.1"}
	proxies := []tunnels.Proxy{{Name: "hooklane", Command: command}}
	for _, peer := range c.Peer {
		if !strings.Contains(peer, "{port}") {
			return fmt.Errorf("--peer %q must have {port} where its port goes", peer)
		}
		argv := strings.Fields(peer)
		proxies = append(proxies, tunnels.Proxy{Name: filepath.Base(argv[0]), Command: argv})
	}
	costs, err := tunnels.Compare(ctx, c.Options, proxies)
	if err != nil {
		return err
	}
	if c.JSON {
		return json.NewEncoder(os.Stdout).Encode(costs)
	}
	t := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(t, "proxy\tµs a new tunnel\tµs a request\tKB an idle tunnel")
	for _, cost := range costs {
		fmt.Fprintf(t, "%s\t%.0f\t%.1f\t%.1f\n", cost.Proxy, cost.CPUUSPerTunnel, cost.CPUUSPerRequest, cost.KBPerIdleTunnel)
	}
	return t.Flush()
}
