// Package dnstest is a DNS server on loopback for tests, the demo and load runs.
// It speaks UDP and TCP, and answers as a recursive resolver would, but only
// from the records that it was given: it asks no other server.
package dnstest

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/miekg/dns"
)

// Server is safe for concurrent use. Names may be in any letter case, with or
// without the final dot. "*.x" stands for every name below x that has no entry
// of its own, and "*" for every name.
type Server struct {
	addr    netip.AddrPort
	servers []*dns.Server
	serving sync.WaitGroup

	mu      sync.Mutex
	records map[string][]dns.RR
	faults  map[string]Fault
	queries map[string]int
}

// Start returns a server that is ready, on a free port of 127.0.0.1.
func Start() (*Server, error) {
	udp, tcp, err := listen()
	if err != nil {
		return nil, fmt.Errorf("start a DNS server: %w", err)
	}
	s := &Server{
		addr:    netip.MustParseAddrPort(tcp.Addr().String()),
		servers: []*dns.Server{{PacketConn: udp}, {Listener: tcp}},
		records: map[string][]dns.RR{},
		faults:  map[string]Fault{},
		queries: map[string]int{},
	}
	for _, server := range s.servers {
		started := make(chan error, 2)
		server.Handler = dns.HandlerFunc(s.serve)
		server.NotifyStartedFunc = func() { started <- nil }
		s.serving.Go(func() { started <- server.ActivateAndServe() })
		if err := <-started; err != nil {
			s.Close()
			return nil, errors.Join(err, udp.Close(), tcp.Close())
		}
	}
	return s, nil
}

// listen finds a port that is free for both protocols.
func listen() (udp *net.UDPConn, tcp net.Listener, err error) {
	for range 20 {
		if udp, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
			break
		}
		tcp, err = net.Listen("tcp", udp.LocalAddr().String())
		if err == nil {
			_ = udp.SetReadBuffer(4 << 20) // for a cold start's burst; a smaller one only costs retries
			return udp, tcp, nil
		}
		udp.Close()
	}
	return nil, nil, err
}

// Addr returns the address to give to --dns-server.
func (s *Server) Addr() netip.AddrPort { return s.addr }

// Close stops the server and waits for the queries in hand. It may be called twice.
func (s *Server) Close() {
	for _, server := range s.servers {
		_ = server.Shutdown() // fails only if the server is not running
	}
	s.serving.Wait()
}

// Queries returns how many queries have named exactly this name, of any type
// and over either protocol.
func (s *Server) Queries(name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queries[dns.CanonicalName(name)]
}

func (s *Server) serve(w dns.ResponseWriter, query *dns.Msg) {
	name := dns.CanonicalName(query.Question[0].Name)
	s.mu.Lock()
	s.queries[name]++
	reply := s.answer(query)
	fault, _ := closest(s.faults, name)
	s.mu.Unlock()

	_, overTCP := w.LocalAddr().(*net.TCPAddr)
	size := dns.MinMsgSize
	if edns := query.IsEdns0(); edns != nil {
		size = int(edns.UDPSize())
		reply.SetEdns0(edns.UDPSize(), false)
	}
	if !overTCP {
		reply.Truncate(size)
	}
	if fault != nil {
		reply = fault(Exchange{Query: query, Reply: reply, OverTCP: overTCP})
	}
	if reply != nil {
		_ = w.WriteMsg(reply) // the client may have left
	}
}
