package proxy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"hooklane/resolver"
)

// Rules narrow what the guard permits. An empty allow list allows all, and a deny beats an allow.
type Rules struct {
	AllowHosts, DenyHosts []HostPattern
	AllowPorts, DenyPorts []PortRange
}

func permits[Rule interface{ matches(T) bool }, T string | uint16](allow, deny []Rule, value T) bool {
	matches := func(r Rule) bool { return r.matches(value) }
	return !slices.ContainsFunc(deny, matches) && (len(allow) == 0 || slices.ContainsFunc(allow, matches))
}

func (r *Rules) check(to resolver.URL) *refusal {
	switch {
	case !permits(r.AllowPorts, r.DenyPorts, to.Port):
		return prohibited("the port is not allowed")
	case !permits(r.AllowHosts, r.DenyHosts, to.Host):
		return denied("the host is not allowed")
	}
	return nil
}

// HostPattern is a host, or with a leading "*." every name below one.
type HostPattern struct {
	host  string
	below bool
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *HostPattern) UnmarshalText(text []byte) error {
	host, below := strings.CutPrefix(string(text), "*.")
	if addr, err := netip.ParseAddr(host); err == nil && addr.Is6() {
		host = "[" + host + "]"
	}
	u, err := resolver.ParseURL("https://"+host+":1", false) // which fails if it has a port already
	if err != nil || u.Port != 1 {
		return fmt.Errorf("%q is not a host, such as api.example.com or *.example.com", text)
	}
	*p = HostPattern{u.Host, below}
	return nil
}

func (p HostPattern) matches(host string) bool {
	if p.below {
		return strings.HasSuffix(host, "."+p.host)
	}
	return host == p.host
}

// PortRange is a port, or all from one to another.
type PortRange struct{ first, last uint16 }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *PortRange) UnmarshalText(text []byte) error {
	from, to, isRange := strings.Cut(string(text), "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if cmp.Or(firstErr, lastErr) != nil || first == 0 || last < first {
		return fmt.Errorf("%q is not a port or a range of them, such as 443 or 8000-8999", text)
	}
	*r = PortRange{uint16(first), uint16(last)}
	return nil
}

func (r PortRange) matches(port uint16) bool { return r.first <= port && port <= r.last }
