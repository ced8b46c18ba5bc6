package dnstest

import "github.com/miekg/dns"

// Exchange is a query and the reply that it is about to get.
type Exchange struct {
	Query, Reply *dns.Msg
	OverTCP      bool
}

// Fault returns the reply to send instead, or nil to send none. It may change
// Reply, and may block: each query has a goroutine of its own.
type Fault func(Exchange) *dns.Msg

// Inject applies a fault to the queries for a name, in place of its last one.
// A nil fault heals the name.
func (s *Server) Inject(name string, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[dns.CanonicalName(name)] = fault
}

// Silence is the fault of never replying.
func Silence(Exchange) *dns.Msg { return nil }

// Truncate is the fault of giving the answer only over TCP.
func Truncate(e Exchange) *dns.Msg {
	if !e.OverTCP {
		e.Reply.Answer, e.Reply.Truncated = nil, true
	}
	return e.Reply
}

// Rcode returns the fault of replying with a bare code, such as dns.RcodeServerFailure.
func Rcode(code int) Fault {
	return func(e Exchange) *dns.Msg {
		e.Reply.Rcode, e.Reply.Answer, e.Reply.Ns = code, nil, nil
		return e.Reply
	}
}

// Only limits a fault to one type of query, such as dns.TypeAAAA.
func Only(qtype uint16, fault Fault) Fault {
	return func(e Exchange) *dns.Msg {
		if e.Query.Question[0].Qtype != qtype {
			return e.Reply
		}
		return fault(e)
	}
}
