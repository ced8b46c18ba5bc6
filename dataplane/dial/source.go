package dial

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"hooklane/internal/model"
)

// Source is an address of this machine, and what the world sees of it. An
// unspecified Local leaves the choice to the system, for a machine behind NAT
// whose own address is not known ahead.
type Source struct{ Local, Public netip.Addr }

// UnmarshalText reads LOCAL or LOCAL=PUBLIC.
func (s *Source) UnmarshalText(text []byte) (err error) {
	local, public, mapped := strings.Cut(string(text), "=")
	if !mapped {
		public = local
	}
	if s.Public, err = model.ParseEgressIP(public); err != nil {
		return fmt.Errorf("%q %w; behind NAT, write LOCAL=PUBLIC", public, err)
	}
	s.Local, err = netip.ParseAddr(strings.TrimSpace(local))
	s.Local = s.Local.Unmap()
	if err != nil || s.Local.Is4() != s.Public.Is4() {
		return fmt.Errorf("%q must be an IP address of the same family as %s", local, s.Public)
	}
	return nil
}

func (s Source) check() error {
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(s.Local, 0)))
	if err != nil {
		return fmt.Errorf("--egress-ip %s is not an address of this machine; behind NAT, write LOCAL=PUBLIC", s.Local)
	}
	return socket.Close()
}

// SourceList lists the public addresses that connections may leave from. A nil list allows any.
type SourceList struct{ addrs []netip.Addr }

func (s *SourceList) allows(public netip.Addr) bool {
	return s == nil || slices.Contains(s.addrs, public)
}

func (s *SourceList) hasFamilyOf(to netip.Addr) bool {
	return s == nil || slices.ContainsFunc(s.addrs, func(a netip.Addr) bool { return a.Is4() == to.Is4() })
}

func (d *Dialer) canSend(from *SourceList) bool {
	switch {
	case from == nil:
		return true
	case len(d.proxies) > 0: // the proxies get the list with each request, and check it themselves
		return len(from.addrs) > 0
	}
	return slices.ContainsFunc(d.cfg.Sources, func(s Source) bool { return from.allows(s.Public) })
}

// pickSource returns the zero Source if the system is to choose.
func (d *Dialer) pickSource(from *SourceList, to netip.Addr) (Source, error) {
	usable := make([]Source, 0, 8)
	for _, s := range d.cfg.Sources {
		if s.Local.Is4() == to.Is4() && from.allows(s.Public) {
			usable = append(usable, s)
		}
	}
	switch {
	case len(usable) > 0:
		return usable[d.turns[to.BitLen()/128].Add(1)%uint32(len(usable))], nil
	case from == nil && len(d.cfg.Sources) == 0:
		return Source{}, nil
	case from != nil && from.hasFamilyOf(to): // tenants were told that we have an address of this family
		return Source{}, ErrNoSource
	}
	return Source{}, ErrFamily
}
