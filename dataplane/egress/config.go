package egress

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/sys/unix"

	"hooklane/dataplane/dial"
)

const (
	// DefaultTimeout is that of an endpoint with none of its own.
	DefaultTimeout = 15 * time.Second

	// maxOrigins sizes what is remembered of origins with no open connection.
	maxOrigins = 1 << 16

	// receiveBufferBytes keeps the TCP window small. netpoll reads whatever
	// arrives, so this is what slows a flood until a callback can end it.
	receiveBufferBytes = 32 << 10
)

// Config configures a Client. Only Dial.Resolver is required.
type Config struct {
	Dial      dial.Config
	Roots     *x509.CertPool // nil means the system's
	AllowHTTP bool
	UserAgent string // default "Hooklane"

	// IdleTimeout closes a connection that is not used. Default 90 s.
	IdleTimeout time.Duration
	// MaxAge ends the reuse of a connection, so that a busy endpoint follows a
	// change in DNS. Default 10 min, less up to a fifth at random.
	MaxAge time.Duration
	// BodyTimeout is how long the rest of a response may take after its status
	// line. Past it the verdict stands, and the connection closes. Default 1 s.
	BodyTimeout time.Duration

	// MaxConns limits connections, busy and idle together. The default is three
	// quarters of the process's limit on open files, and at most 200,000.
	MaxConns int
	// MaxHandshakes limits the TLS handshakes that compute at once. One that
	// waits for its peer does not count. The default is GOMAXPROCS.
	MaxHandshakes int

	Metrics *metrics.Set
	Logger  *slog.Logger
}

func (c *Config) complete() error {
	switch {
	case !httpguts.ValidHeaderFieldValue(c.UserAgent):
		return errors.New("the user agent holds a control character")
	case min(c.Dial.Timeout, c.IdleTimeout, c.MaxAge, c.BodyTimeout) < 0 || min(c.MaxConns, c.MaxHandshakes) < 0:
		return errors.New("timeouts and limits must not be negative")
	}
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	c.UserAgent = cmp.Or(c.UserAgent, "Hooklane")
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 90*time.Second)
	c.MaxAge = cmp.Or(c.MaxAge, 10*time.Minute)
	c.BodyTimeout = cmp.Or(c.BodyTimeout, time.Second)
	c.MaxConns = cmp.Or(c.MaxConns, int(min(files.Cur/4*3, 200_000)))
	// A tenant alone gets four fifths, which should be one for each core.
	c.MaxHandshakes = cmp.Or(c.MaxHandshakes, runtime.GOMAXPROCS(0)*5/4+1)
	c.Metrics = cmp.Or(c.Metrics, metrics.NewSet())
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Dial.ReceiveBufferBytes, c.Dial.Metrics, c.Dial.Logger = receiveBufferBytes, c.Metrics, c.Logger
	return nil
}
