package resolver

import (
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const maxAliases = 12

// chain walks from a name through its aliases to the addresses of one family.
// Records that are not on that path are ignored.
type chain struct {
	name    string // reached so far
	qtype   uint16
	aliases int
	ttl     time.Duration // the least on the way
}

// read walks through a reply to a query for c.name. If the answer is not
// complete, c.name has moved on, and must be asked for in turn.
func (c *chain) read(reply *dns.Msg) (a answer, complete bool) {
	before := c.aliases
	for c.step(reply.Answer) {
		if c.aliases > maxAliases {
			return answer{err: errAliasLoop, ttl: failureTTL}, true
		}
	}
	if addrs := c.addresses(reply.Answer); addrs != nil {
		return answer{addrs: addrs, ttl: c.ttl}, true
	}
	ttl, hasSOA := negativeTTL(reply)
	a.ttl = min(ttl, c.ttl)
	switch missing := reply.Rcode == dns.RcodeNameError; {
	case c.aliases > before && !hasSOA && !missing:
		return answer{}, false
	case c.aliases > 0:
		a.err = errDangling
	case missing:
		a.err = errNoSuchName
	default:
		a.err = errNoAddress
	}
	return a, true
}

// step follows the alias of c.name, if it has one.
func (c *chain) step(records []dns.RR) bool {
	for _, record := range records {
		if alias, ok := record.(*dns.CNAME); ok && c.owns(record) {
			c.name, c.ttl = alias.Target, min(c.ttl, clampTTL(alias.Hdr.Ttl))
			c.aliases++
			return true
		}
	}
	return false
}

func (c *chain) addresses(records []dns.RR) (addrs []netip.Addr) {
	for _, record := range records {
		var ip []byte
		switch record := record.(type) {
		case *dns.A:
			ip = record.A.To4()
		case *dns.AAAA:
			ip = record.AAAA
		}
		if addr, ok := netip.AddrFromSlice(ip); ok && record.Header().Rrtype == c.qtype && c.owns(record) {
			addrs, c.ttl = append(addrs, addr), min(c.ttl, clampTTL(record.Header().Ttl))
		}
	}
	return addrs
}

func (c *chain) owns(record dns.RR) bool {
	h := record.Header()
	return h.Class == dns.ClassINET && strings.EqualFold(h.Name, c.name)
}

// negativeTTL follows RFC 2308, section 5.
func negativeTTL(reply *dns.Msg) (ttl time.Duration, hasSOA bool) {
	for _, record := range reply.Ns {
		if soa, ok := record.(*dns.SOA); ok {
			return min(clampTTL(soa.Hdr.Ttl), clampTTL(soa.Minttl), maxNegativeTTL), true
		}
	}
	return failureTTL, false
}

func clampTTL(seconds uint32) time.Duration {
	return min(max(time.Duration(seconds)*time.Second, minTTL), maxTTL)
}
