package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/dataplane/dial"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// dialFlags say where connections may go and where they leave from, for a node and for the proxy alike.
type dialFlags struct {
	AllowCIDR []settings.Network   `name:"allow-cidr" placeholder:"CIDR" help:"Private or reserved addresses that may be sent to. Every tenant can then reach them. By default, none."`
	DenyCIDR  []settings.Network   `name:"deny-cidr" placeholder:"CIDR" help:"Further addresses that are never sent to. A deny beats an allow."`
	DNSServer []settings.DNSServer `name:"dns-server" placeholder:"IP:PORT" help:"Resolve endpoints' names here. By default, the servers in /etc/resolv.conf."`
	EgressIP  []dial.Source        `name:"egress-ip" placeholder:"LOCAL[=PUBLIC]" help:"The addresses that connections leave from, in turn, and what the world sees of each behind NAT. No other address or family is used. By default the system chooses."`

	ConnectTimeout model.Duration `default:"3s" help:"How long connecting may take before the attempt fails."`
}

func (f *dialFlags) check() error {
	if f.ConnectTimeout == 0 {
		return errors.New("--connect-timeout must be more than 0")
	}
	return nil
}

func (f *dialFlags) publicIPs() (addrs []netip.Addr) {
	for _, source := range f.EgressIP {
		if !slices.Contains(addrs, source.Public) {
			addrs = append(addrs, source.Public)
		}
	}
	return addrs
}

func (f *dialFlags) guard() (*resolver.Guard, error) {
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses, which the guard forbids: %w", err)
	}
	own := f.publicIPs()
	for _, address := range interfaces {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return resolver.NewGuard(prefixes(f.AllowCIDR), prefixes(f.DenyCIDR), own...), nil
}

func prefixes(networks []settings.Network) (all []netip.Prefix) {
	for _, n := range networks {
		all = append(all, n.Prefix)
	}
	return all
}

func (f *dialFlags) resolverConfig(set *metrics.Set) (resolver.Config, error) {
	guard, err := f.guard()
	config := resolver.Config{HostsFile: "/etc/hosts", Guard: guard, Metrics: set}
	for _, server := range f.DNSServer {
		config.Servers = append(config.Servers, server.AddrPort)
	}
	return config, err
}

func (f *dialFlags) dialing(names *resolver.Resolver) dial.Config {
	return dial.Config{Resolver: names, Timeout: time.Duration(f.ConnectTimeout), Sources: f.EgressIP}
}
