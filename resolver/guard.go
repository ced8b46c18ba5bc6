package resolver

import (
	"errors"
	"net/netip"
	"slices"
)

// ErrBlocked says that the guard refused an address. It does not say which, for
// that would let a tenant map the operator's network.
var ErrBlocked = errors.New("destination not allowed")

// Approved is an address that a Guard permitted. The zero value holds none.
type Approved struct{ addr netip.Addr }

// Addr returns the address. It has no zone, and IPv4 is never in its mapped form.
func (a Approved) Addr() netip.Addr { return a.addr }

// Guard decides which addresses may be dialled. The first rule that fits wins:
//
//  1. An address in a denied range is refused.
//  2. A cloud's metadata or platform address is refused unless it is allowed
//     singly, so that opening a private range does not give away credentials.
//     So is one of the sender's own, where its ops port may listen.
//  3. An address in an allowed range is permitted.
//  4. An address on the public internet is permitted, and any other refused.
//
// An IPv4 address inside ::ffff:0:0/96 or 64:ff9b::/96 is judged as itself.
// A Guard never changes, so it is safe for concurrent use.
type Guard struct {
	allow, deny ranges
	own         map[netip.Addr]bool
}

// NewGuard returns a guard with the operator's exceptions. Of the sender's own
// addresses it ignores those on loopback: to allow that range is to mean them.
func NewGuard(allow, deny []netip.Prefix, own ...netip.Addr) *Guard {
	g := &Guard{allow: unmapped(allow), deny: unmapped(deny), own: map[netip.Addr]bool{}}
	for _, addr := range own {
		g.own[addr.Unmap()] = !addr.IsLoopback()
	}
	return g
}

// Permits reports whether addr may be dialled.
func (g *Guard) Permits(addr netip.Addr) bool {
	addr = addr.Unmap()
	switch {
	case !addr.IsValid(), addr.Zone() != "", g.deny.contain(addr):
		return false
	case nat64.Contains(addr):
		return g.Permits(netip.AddrFrom4([4]byte(addr.AsSlice()[12:])))
	case platform.contain(addr), g.own[addr]:
		return slices.Contains(g.allow, netip.PrefixFrom(addr, addr.BitLen()))
	case g.allow.contain(addr):
		return true
	default:
		return (addr.Is4() || globalUnicast.Contains(addr)) && !specialPurpose.contain(addr)
	}
}

// maxFamilyAddrs bounds a cache entry. No attempt has time to dial more.
const maxFamilyAddrs = 8

// approve refuses all the addresses if it refuses one. It puts IPv4 first,
// because many hosts have no route for IPv6, and otherwise keeps their order.
func (g *Guard) approve(addrs []netip.Addr) ([]Approved, error) {
	var v4, v6 []Approved
	for _, addr := range addrs {
		if !g.Permits(addr) {
			return nil, ErrBlocked
		}
		approved, family := Approved{addr.Unmap()}, &v6
		if approved.addr.Is4() {
			family = &v4
		}
		if len(*family) < maxFamilyAddrs && !slices.Contains(*family, approved) {
			*family = append(*family, approved)
		}
	}
	return slices.Clip(slices.Concat(v4, v6)), nil
}

type ranges []netip.Prefix

func (r ranges) contain(addr netip.Addr) bool {
	return slices.ContainsFunc(r, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// unmapped rewrites ::ffff:10.0.0.0/104 as 10.0.0.0/8, or it would match nothing.
func unmapped(prefixes []netip.Prefix) ranges {
	const mappedBits = 96
	r := slices.Clone(prefixes)
	for i, p := range r {
		if p.Addr().Is4In6() && p.Bits() >= mappedBits {
			r[i] = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-mappedBits)
		}
	}
	return r
}
