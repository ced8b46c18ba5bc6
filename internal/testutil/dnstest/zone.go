package dnstest

import (
	"net/netip"

	"github.com/miekg/dns"
)

// TTLSeconds is the TTL of the records that Set makes, and of negative answers.
const TTLSeconds = 60

const maxAliases = 16

// Set replaces the records of a name with these addresses. With none, the name
// exists and has no address.
func (s *Server) Set(name string, addrs ...netip.Addr) {
	records := make([]dns.RR, len(addrs))
	for i, addr := range addrs {
		if addr.Is4() {
			records[i] = &dns.A{Hdr: header(name, dns.TypeA), A: addr.AsSlice()}
		} else {
			records[i] = &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: addr.AsSlice()}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[dns.CanonicalName(name)] = records
}

// Add adds records written as in a zone file: "www.example. 30 CNAME example.".
func (s *Server) Add(lines ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, line := range lines {
		record, err := dns.NewRR(line)
		if err != nil {
			return err
		}
		if record != nil {
			name := dns.CanonicalName(record.Header().Name)
			s.records[name] = append(s.records[name], record)
		}
	}
	return nil
}

func header(name string, rrtype uint16) dns.RR_Header {
	return dns.RR_Header{Name: dns.Fqdn(name), Rrtype: rrtype, Class: dns.ClassINET, Ttl: TTLSeconds}
}

// answer follows aliases. Of a loop it returns the first few turns.
func (s *Server) answer(query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query)
	reply.RecursionAvailable = true
	name, qtype := query.Question[0].Name, query.Question[0].Qtype
	for range maxAliases {
		records, exists := closest(s.records, dns.CanonicalName(name))
		if !exists && name != "." {
			reply.Rcode = dns.RcodeNameError
		}
		owner, found := name, false
		for _, record := range records {
			alias, isAlias := record.(*dns.CNAME)
			if isAlias {
				name = alias.Target
			} else if record.Header().Rrtype != qtype {
				continue
			}
			record = dns.Copy(record)
			record.Header().Name = owner
			reply.Answer, found = append(reply.Answer, record), true
			if !isAlias {
				name = ""
			}
		}
		if !found {
			reply.Ns = []dns.RR{&dns.SOA{
				Hdr: header(".", dns.TypeSOA), Ns: "ns.test.", Mbox: "admin.test.", Minttl: TTLSeconds,
			}}
		}
		if !found || name == "" {
			break
		}
	}
	return reply
}

// closest returns the entry of a name, or else of the nearest wildcard above it.
func closest[V any](entries map[string]V, name string) (V, bool) {
	v, ok := entries[name]
	for at, end := 0, false; !ok && !end; {
		at, end = dns.NextLabel(name, at)
		v, ok = entries["*."+name[at:]]
	}
	return v, ok
}
