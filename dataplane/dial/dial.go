package dial

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"
	lru "github.com/hashicorp/golang-lru/v2"

	"hooklane/internal/hedge"
	"hooklane/internal/model"
	"hooklane/resolver"
)

const (
	// headStart is how long an address has before the next is tried beside it (RFC 8305).
	headStart = 250 * time.Millisecond
	// maxPreferred limits the servers whose working address is remembered.
	maxPreferred = 1 << 16
)

type hostPort struct {
	host string
	port uint16
}

// Config configures a Dialer. Only Resolver is required.
type Config struct {
	Resolver *resolver.Resolver
	// Timeout covers connecting to all of a name's addresses. Default 3 s.
	Timeout time.Duration
	// Sources are used in turn. With none, the system chooses.
	Sources []Source
	// Proxies are used in turn, in place of Sources.
	Proxies []Proxy
	// ReceiveBufferBytes, if set, keeps the TCP window that small.
	ReceiveBufferBytes int
	// HighestDescriptor, if set, fails a dial whose socket gets a higher descriptor, as if there were none left.
	HighestDescriptor int

	// Intercept sees each direct connection before its first packet, and may fail it. It is for tests.
	Intercept func(context.Context, netip.AddrPort) error

	Metrics *metrics.Set
	Logger  *slog.Logger
}

// Dialer is safe for concurrent use.
type Dialer struct {
	cfg       Config
	net       net.Dialer
	proxies   []*proxy
	preferred *lru.Cache[hostPort, resolver.Approved] // where to start, for servers with several addresses
	published atomic.Pointer[SourceList]
	turns     [3]atomic.Uint32 // of IPv4 sources, IPv6 sources and proxies

	dials, failures *metrics.Counter

	ctx    context.Context // of the checks on proxies
	cancel context.CancelFunc
}

// New returns a Dialer, if the machine has each of the sources.
func New(cfg Config) (*Dialer, error) {
	if cfg.Resolver == nil {
		return nil, errors.New("a dialer needs a resolver")
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 3*time.Second)
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if len(cfg.Proxies) > 0 {
		cfg.Sources = nil
	}
	for _, source := range cfg.Sources {
		if err := source.check(); err != nil {
			return nil, err
		}
	}
	d := &Dialer{
		cfg:      cfg,
		dials:    cfg.Metrics.GetOrCreateCounter("hooklane_egress_dials_total"),
		failures: cfg.Metrics.GetOrCreateCounter("hooklane_egress_dials_failed_total"),
	}
	d.preferred, _ = lru.New[hostPort, resolver.Approved](maxPreferred) // fails only for a size that is not positive
	cfg.Metrics.GetOrCreateGauge("hooklane_egress_favourite_addresses", func() float64 {
		return float64(d.preferred.Len())
	})
	// No keep-alive probes: an idle connection is closed before they would tell.
	d.net = net.Dialer{KeepAlive: -1, ControlContext: d.prepareSocket}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	for _, p := range cfg.Proxies {
		d.proxies = append(d.proxies, newProxy(d, p))
	}
	return d, nil
}

// Close waits for the checks on proxies. Connections stay open.
func (d *Dialer) Close() {
	d.cancel()
	for _, p := range d.proxies {
		if done := p.startCheck(0); done != nil { // which starts no check now
			<-done
		}
	}
}

// Dial connects to a host, given as in resolver.URL, from an address that Publish allows.
func (d *Dialer) Dial(ctx context.Context, host string, port uint16) (*Conn, error) {
	return d.DialFrom(ctx, d.published.Load(), host, port)
}

// DialFrom is Dial for a caller who brings a list of its own.
func (d *Dialer) DialFrom(ctx context.Context, from *SourceList, host string, port uint16) (*Conn, error) {
	if !d.canSend(from) {
		return nil, ErrNoSource
	}
	addrs, err := d.cfg.Resolver.Resolve(ctx, host)
	if err != nil {
		return nil, NameError{err}
	}
	d.dials.Inc()
	conn, err := d.race(ctx, from, hostPort{host, port}, addrs)
	if err != nil {
		d.failures.Inc()
	}
	return conn, err
}

// race tries a server's addresses, starting at the address that worked last, and returns the first connection made.
func (d *Dialer) race(ctx context.Context, from *SourceList, server hostPort, addrs []resolver.Approved) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	try := func(ctx context.Context, i int) (*Conn, error) { return d.connect(ctx, from, addrs[i], server.port) }
	if len(addrs) == 1 {
		return try(ctx, 0)
	}
	preferred, _ := d.preferred.Get(server)
	start := max(0, slices.Index(addrs, preferred))
	conn, won, errs := hedge.First(ctx, len(addrs), start, min(headStart, d.cfg.Timeout/4), try, func(c *Conn) { c.Close() })
	if conn == nil {
		return nil, mostInformative(errs)
	}
	d.preferred.Add(server, addrs[won])
	conn.Demote = func() { d.preferred.Add(server, addrs[(won+1)%len(addrs)]) }
	return conn, nil
}

// connect makes a connection to one address, through a proxy if there are any.
func (d *Dialer) connect(ctx context.Context, from *SourceList, approved resolver.Approved, port uint16) (*Conn, error) {
	to := netip.AddrPortFrom(approved.Addr(), port)
	if len(d.proxies) > 0 {
		return d.connectByProxy(ctx, from, to)
	}
	source, err := d.pickSource(from, to.Addr())
	if err != nil {
		return nil, err
	}
	var local netip.AddrPort
	if source.Local.IsValid() && !source.Local.IsUnspecified() {
		local = netip.AddrPortFrom(source.Local, 0)
	}
	tcp, err := d.net.DialTCP(ctx, "tcp", local, to)
	if err != nil {
		return nil, classify(err, source)
	}
	conn := newConn(tcp)
	conn.To, conn.EgressIP = to, cmp.Or(source.Public, tcp.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())
	return conn, nil
}

func (d *Dialer) prepareSocket(ctx context.Context, _, address string, raw syscall.RawConn) (err error) {
	if d.cfg.Intercept != nil {
		err = d.cfg.Intercept(ctx, netip.MustParseAddrPort(address))
	}
	controlErr := raw.Control(func(fd uintptr) {
		if d.cfg.HighestDescriptor > 0 && int(fd) > d.cfg.HighestDescriptor {
			err = syscall.EMFILE
		}
		if err == nil && d.cfg.ReceiveBufferBytes > 0 {
			err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, d.cfg.ReceiveBufferBytes)
		}
		if err == nil { // DialTCP binds even without a source
			err = choosePortLate(int(fd))
		}
	})
	return cmp.Or(controlErr, err)
}

// Publish restricts the connections made from now on to the operator's list. An empty list allows any address.
func (d *Dialer) Publish(list model.EgressIPs) {
	if len(list) == 0 {
		d.published.Store(nil)
		return
	}
	d.published.Store(&SourceList{list.Sending()})
}

// CanSend reports whether the published list leaves the dialer an address.
func (d *Dialer) CanSend() bool { return d.canSend(d.published.Load()) }

// MayReuse reports whether the published list still allows a connection's EgressIP.
func (d *Dialer) MayReuse(egress netip.Addr) bool {
	from := d.published.Load()
	return d.canSend(from) && (!egress.IsValid() || from.allows(egress))
}
