package dial

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

const (
	// checkTimeout is how long a proxy has to show that it works.
	checkTimeout = 2 * time.Second
	// recheckAfter is the pause between the checks on a proxy that is down.
	recheckAfter = time.Second
	logEvery     = 10 * time.Second
)

// Proxy is a CONNECT proxy of the operator's. Its own address is not guarded.
type Proxy struct {
	Address       string      // HOST:PORT
	Authorization string      // the value of Proxy-Authorization, if any
	TLS           *tls.Config // nil for plain HTTP
}

// UnmarshalText reads http://[USER:PASSWORD@]HOST:PORT, or https://…. Its error quotes nothing.
func (p *Proxy) UnmarshalText(text []byte) error {
	u, err := url.Parse(string(text))
	isHTTP := err == nil && (u.Scheme == "http" || u.Scheme == "https")
	if !isHTTP || u.Hostname() == "" || len(u.Path) > 1 || u.RawQuery != "" || u.Fragment != "" {
		return errors.New("a proxy is written http://USER:PASSWORD@HOST:PORT or https://…; " +
			"in the password, write / as %2F, ? as %3F, # as %23, a comma as %2C and % as %25")
	}
	*p = Proxy{Address: u.Host}
	port := "80"
	if u.Scheme == "https" {
		port, p.TLS = "443", &tls.Config{ServerName: u.Hostname()}
	}
	if u.Port() == "" {
		p.Address = net.JoinHostPort(u.Hostname(), port)
	}
	if password, _ := u.User.Password(); u.User != nil {
		p.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	return nil
}

// proxy is a Proxy, and what is known of its health.
type proxy struct {
	Proxy
	dialer *Dialer
	faults *metrics.Counter
	down   atomic.Bool // it failed its last check, so the others go first

	mu      sync.Mutex
	check   chan struct{} // closed when the check under way ends; nil if there is none
	checked time.Time
	logged  time.Time
}

func newProxy(d *Dialer, cfg Proxy) *proxy {
	label := fmt.Sprintf("{proxy=%q}", cfg.Address)
	p := &proxy{Proxy: cfg, dialer: d, faults: d.cfg.Metrics.GetOrCreateCounter("hooklane_egress_proxy_faults_total" + label)}
	if p.TLS != nil {
		p.TLS = p.TLS.Clone()
		p.TLS.ClientSessionCache, p.TLS.DynamicRecordSizingDisabled = tls.NewLRUClientSessionCache(1), true
	}
	d.cfg.Metrics.GetOrCreateGauge("hooklane_egress_proxy_up"+label, func() float64 {
		if p.down.Load() {
			return 0
		}
		return 1
	})
	return p
}

// connectByProxy goes on to the next proxy for as long as the fault may be the proxy's.
func (d *Dialer) connectByProxy(ctx context.Context, from *SourceList, to netip.AddrPort) (*Conn, error) {
	if !from.hasFamilyOf(to.Addr()) {
		return nil, ErrFamily
	}
	var errs []error
	inTurn := d.proxiesInTurn()
	for i, p := range inTurn {
		connectTimeout := d.cfg.Timeout
		if i+1 < len(inTurn) { // leave time for the next proxy
			connectTimeout /= 3
		}
		conn, err := p.tunnel(ctx, connectTimeout, from, to)
		if !isAny(err, ErrLocal, ErrUnroutable) {
			return conn, err
		}
		errs = append(errs, err)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, mostInformative(errs)
}

func (d *Dialer) proxiesInTurn() []*proxy {
	var up, down []*proxy
	for _, p := range d.proxies {
		if p.down.Load() {
			p.startCheck(recheckAfter)
			down = append(down, p)
		} else {
			up = append(up, p)
		}
	}
	if len(up) == 0 {
		return down
	}
	first := int(d.turns[2].Add(1) % uint32(len(up)))
	return append(append(up[first:len(up):len(up)], up[:first]...), down...)
}

// fault records a fault of the proxy's. Its cause is for the operator alone.
func (p *proxy) fault(cause error) error {
	p.faults.Inc()
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.logged) > logEvery {
		p.logged = time.Now()
		p.dialer.cfg.Logger.Warn("an egress proxy failed", "proxy", p.Address, "error", cause)
	}
	return ErrProxy
}

// works checks the proxy, and waits for the result. Concurrent callers share the check.
func (p *proxy) works(ctx context.Context) bool {
	if done := p.startCheck(0); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return !p.down.Load()
}

// startCheck returns a channel that closes when the check under way ends, or nil if there is no such check.
// It starts a check unless there was one within the pause, or the dialer is closed.
func (p *proxy) startCheck(pause time.Duration) <-chan struct{} {
	d := p.dialer
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.check != nil || time.Since(p.checked) < pause || d.ctx.Err() != nil {
		return p.check
	}
	p.check = make(chan struct{})
	go func() {
		switch err := p.ping(d.ctx); {
		case d.ctx.Err() != nil:
		case err != nil:
			p.down.Store(true)
			_ = p.fault(err)
		case p.down.Swap(false):
			d.cfg.Logger.Info("an egress proxy works again", "proxy", p.Address)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		close(p.check)
		p.check, p.checked = nil, time.Now()
	}()
	return p.check
}

// ping asks what any HTTP server can answer on its own. Any answer will do.
func (p *proxy) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	conn, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	request := "OPTIONS * HTTP/1.1\r\nHost: " + p.Address + "\r\nConnection: close\r\n\r\n"
	_, _, err = exchange(ctx, conn, request) //nolint:bodyclose // its connection is closed
	return err
}

func (p *proxy) connect(ctx context.Context) (*Conn, error) {
	socket, err := p.dialer.net.DialContext(ctx, "tcp", p.Address)
	if err != nil {
		return nil, err
	}
	conn := newConn(socket.(*net.TCPConn))
	conn.proxy = p
	if p.TLS == nil {
		return conn, nil
	}
	secured := tls.Client(conn.Conn, p.TLS)
	if err := secured.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, err
	}
	conn.Conn = secured
	return conn, nil
}
