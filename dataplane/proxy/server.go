package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"golang.org/x/sys/unix"

	"hooklane/dataplane/dial"
)

const (
	acceptPause  = 100 * time.Millisecond
	spareClients = 64 // so that a full proxy can still say that it is
)

// Config configures a Server. Only Dialer is required. With neither Users nor TrustCertificates, anyone may use it.
type Config struct {
	Dialer            *dial.Dialer
	Users             []User
	TrustCertificates bool // a client whose certificate the listener has verified needs no password
	Rules             Rules

	// MaxTunnels counts plain requests too. The default is a third of the limit on open
	// files: each takes two, and as many clients again may be waiting for a decision.
	MaxTunnels int
	// IdleTimeout closes a tunnel that carries nothing either way. Default 5 min.
	IdleTimeout time.Duration
	// DrainTimeout is how long tunnels get on a stop.
	DrainTimeout time.Duration

	Metrics *metrics.Set
	Logger  *slog.Logger
}

// Server is the proxy.
type Server struct {
	cfg      Config
	sessions sessionTable
	waiting  atomic.Int64 // connections that are not tunnels

	allowed, denied, failed, connectionsRefused *metrics.Counter
}

// New returns a Server.
func New(cfg Config) (*Server, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, fmt.Errorf("reading the limit on open files: %w", err)
	}
	cfg.MaxTunnels = cmp.Or(cfg.MaxTunnels, int(min(files.Cur/3, 1_000_000)))
	cfg.IdleTimeout = cmp.Or(cfg.IdleTimeout, 5*time.Minute)
	cfg.Metrics = cmp.Or(cfg.Metrics, metrics.NewSet())
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	requests := func(result string) *metrics.Counter {
		return cfg.Metrics.NewCounter(`hooklane_proxy_requests_total{result="` + result + `"}`)
	}
	s := &Server{
		cfg: cfg, allowed: requests("allowed"), denied: requests("denied"), failed: requests("failed"),
		connectionsRefused: cfg.Metrics.NewCounter("hooklane_proxy_connections_refused_total"),
	}
	s.sessions.init(cfg)
	return s, nil
}

// Serve serves until ctx ends, and then until the tunnels have drained. It closes the listener. Call it once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.sessions.closeIdlePeriodically()()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var clients sync.WaitGroup
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		switch {
		case err != nil: // such as a lack of descriptors, which is transient
			s.cfg.Logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		case s.waiting.Add(1) > int64(s.cfg.MaxTunnels+spareClients):
			s.waiting.Add(-1)
			s.connectionsRefused.Inc()
			socketOf(conn).Close()
		default:
			clients.Go(func() {
				defer s.waiting.Add(-1)
				s.serve(ctx, conn)
			})
		}
	}
	defer time.AfterFunc(s.cfg.DrainTimeout, s.sessions.stop).Stop()
	clients.Wait()
	s.sessions.inUse.Wait()
	return nil
}
