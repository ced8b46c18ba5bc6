package conns

import (
	"cmp"
	"crypto/x509"
	"log/slog"
	"runtime"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/dial"
)

// receiveBufferBytes keeps the TCP window small. netpoll reads whatever
// arrives, so the window is what slows a flood until a callback can end it.
const receiveBufferBytes = 32 << 10

// Config configures a Pool. Only Dial.Resolver is required. No timeout or limit may be negative.
type Config struct {
	Dial      dial.Config
	Roots     *x509.CertPool // the authorities that every endpoint trusts; nil means none
	AllowHTTP bool           // allows URLs without TLS

	// IdleTimeout closes a connection that is not used. Default 90 s.
	IdleTimeout time.Duration
	// MaxAge ends the reuse of a connection, so that a busy endpoint follows a
	// change in DNS. Default 10 min, less up to a fifth at random.
	MaxAge time.Duration

	// MaxConns limits connections, busy and idle together. Default 10,000.
	MaxConns int
	// MaxHandshakes limits the TLS handshakes that compute at once. The default lets one tenant use every core.
	MaxHandshakes int

	Metrics *metrics.Set
	Logger  *slog.Logger
}

func (c *Config) setDefaults() {
	c.Roots = cmp.Or(c.Roots, x509.NewCertPool())
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 90*time.Second)
	c.MaxAge = cmp.Or(c.MaxAge, 10*time.Minute)
	c.MaxConns = cmp.Or(c.MaxConns, 10_000)
	// A tenant alone gets four fifths of a fair.Pool.
	c.MaxHandshakes = cmp.Or(c.MaxHandshakes, runtime.GOMAXPROCS(0)*5/4+1)
	c.Metrics = cmp.Or(c.Metrics, metrics.NewSet())
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Dial.ReceiveBufferBytes, c.Dial.Metrics, c.Dial.Logger = receiveBufferBytes, c.Metrics, c.Logger
}
