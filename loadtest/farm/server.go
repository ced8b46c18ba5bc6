package farm

import (
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"hooklane/internal/certs"
	"hooklane/loadtest/cpu"
	"hooklane/loadtest/traffic"
)

const (
	reportInterval    = 10 * time.Millisecond
	maxReportRequests = 4096
)

type endpoint struct {
	key       []byte
	behaviour Behaviour
	changed   context.Context // ends with the behaviour
	change    context.CancelFunc
}

type runSetup struct {
	Setup
	corpus *traffic.Corpus
}

type server struct {
	named bool // endpoints have host names
	run   atomic.Pointer[runSetup]

	http2Conns chan net.Conn

	endpointsMu sync.RWMutex
	endpoints   []endpoint

	reportsMu sync.Mutex // held while writing, so a slow reader slows the farm
	reports   *gob.Encoder
	pending   []Request
}

// Serve runs a farm until commands ends, which it does when the client dies.
func Serve(commands io.Reader, reports io.Writer, site Site) error {
	authority, err := certs.NewAuthority()
	if err != nil {
		return err
	}
	s, hosts := &server{named: !isAddress(site.Domain), reports: gob.NewEncoder(reports)}, site.Domain
	s.http2Conns = make(chan net.Conn)
	s.run.Store(&runSetup{corpus: traffic.NewCorpus()})
	if s.named {
		hosts = "*." + hosts
	}
	certificate, err := authority.Issue(hosts)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", site.Listen, &tls.Config{
		Certificates: []tls.Certificate{certificate}, GetConfigForClient: s.stall,
		NextProtos: []string{alpnHTTP1, alpnHTTP2}, // so only a sender that asks for nothing else gets HTTP/2
	})
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	defer func() {
		cancel()
		listener.Close()
		workers.Wait()
	}()

	if err := s.reports.Encode(greeting{listener.Addr().(*net.TCPAddr).AddrPort(), site.Domain, authority.PEM()}); err != nil {
		return err
	}
	workers.Go(func() { s.accept(ctx, listener, &workers) })
	workers.Go(func() { s.serveHTTP2(ctx, listener) })
	workers.Go(func() { s.reportUntil(ctx) })
	for decoder := gob.NewDecoder(commands); ; {
		var o command
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.apply(ctx, o); err != nil {
			return err
		}
		s.flush(&state{time.Now().UnixNano(), cpu.Used(), runtime.GOMAXPROCS(0)})
	}
}

func (s *server) accept(ctx context.Context, listener net.Listener, workers *sync.WaitGroup) {
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil { // out of descriptors until some connection closes
			time.Sleep(reportInterval)
			continue
		}
		workers.Go(func() { s.receive(ctx, conn.(*tls.Conn)) })
	}
}

func (s *server) apply(ctx context.Context, o command) error {
	s.endpointsMu.Lock()
	defer s.endpointsMu.Unlock()
	if o.Setup != nil {
		s.run.Store(&runSetup{*o.Setup, traffic.NewCorpus(o.Setup.Sizes...)})
	}
	for _, key := range o.Keys {
		s.endpoints = append(s.endpoints, newEndpoint(ctx, key, Behaviour{}))
	}
	if o.From < 0 || o.To > len(s.endpoints) {
		return fmt.Errorf("endpoints %d to %d are not among the %d", o.From, o.To, len(s.endpoints))
	}
	for i := o.From; i < o.To; i++ {
		s.endpoints[i].change()
		s.endpoints[i] = newEndpoint(ctx, s.endpoints[i].key, o.Behaviour)
	}
	return nil
}

func newEndpoint(ctx context.Context, key []byte, b Behaviour) endpoint {
	e := endpoint{key: key, behaviour: b}
	e.changed, e.change = context.WithCancel(ctx)
	return e
}

func (s *server) find(number int) (endpoint, bool) {
	s.endpointsMu.RLock()
	defer s.endpointsMu.RUnlock()
	if number < 0 || number >= len(s.endpoints) {
		return endpoint{}, false
	}
	return s.endpoints[number], true
}

func (s *server) record(r Request) {
	s.reportsMu.Lock()
	s.pending = append(s.pending, r)
	full := len(s.pending) >= maxReportRequests
	s.reportsMu.Unlock()
	if full {
		s.flush(nil)
	}
}

func (s *server) reportUntil(ctx context.Context) {
	for ticks := time.Tick(reportInterval); ctx.Err() == nil; <-ticks {
		s.flush(nil)
	}
}

func (s *server) flush(applied *state) {
	s.reportsMu.Lock()
	defer s.reportsMu.Unlock()
	if len(s.pending) > 0 || applied != nil {
		_ = s.reports.Encode(report{s.pending, applied}) // if the client has gone, commands ends too
		s.pending = s.pending[:0]
	}
}
