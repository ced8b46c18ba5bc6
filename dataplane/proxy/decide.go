package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/resolver"
)

// decision is what became of a request. It has a connection or a refusal.
type decision struct {
	client  string
	to      resolver.URL
	conn    *dial.Conn
	refusal *refusal
}

// decide checks a request and dials its destination. Unless it refuses, it has reserved a session.
func (s *Server) decide(ctx context.Context, r *http.Request, d *decision) *refusal {
	client, unknownClient := s.identify(r)
	to, badDestination := destination(r)
	d.client, d.to = client, to
	if why := cmp.Or(unknownClient, badDestination, s.cfg.Rules.check(to)); why != nil {
		return why
	}
	from, err := dial.ParseSourceList(r.Header.Get(dial.SourceListHeader))
	if err != nil {
		return malformed(err.Error())
	}
	if !s.sessions.reserve() {
		return refuse(http.StatusServiceUnavailable, "connection_limit_reached",
			"the proxy has as many tunnels as --max-tunnels allows")
	}
	if d.conn, err = s.cfg.Dialer.DialFrom(ctx, from, d.to.Host, d.to.Port); err != nil {
		s.sessions.remove(nil)
		return dialRefusal(err)
	}
	return nil
}

// destination parses the host as an endpoint's, so that no odd spelling gets past a deny rule.
func destination(r *http.Request) (resolver.URL, *refusal) {
	switch {
	case r.Method == http.MethodConnect && r.URL.Port() == "":
		return resolver.URL{}, malformed("CONNECT takes HOST:PORT")
	case r.Method != http.MethodConnect && r.URL.Scheme != "http":
		return resolver.URL{}, malformed("this is a proxy: ask it for a whole http:// URL, or use CONNECT")
	}
	to, err := resolver.ParseURL("http://"+r.URL.Host, true)
	if err != nil {
		return resolver.URL{}, malformed("the destination " + err.Error())
	}
	if addr, literal := to.Literal(); literal {
		to.Host = addr.Unmap().String()
	}
	return to, nil
}

func (s *Server) record(ctx context.Context, r *http.Request, d *decision, took time.Duration) {
	verdict, count := "allowed", s.allowed
	attrs := append(make([]slog.Attr, 0, 8), slog.String("method", r.Method), slog.String("from", r.RemoteAddr))
	if d.client != "" {
		attrs = append(attrs, slog.String("client", d.client))
	}
	if d.to.Host != "" {
		attrs = append(attrs, slog.String("to", net.JoinHostPort(d.to.Host, strconv.Itoa(int(d.to.Port)))))
	}
	if why := d.refusal; why == nil {
		attrs = append(attrs, slog.String("address", d.conn.To.Addr().String()),
			slog.String("egress_ip", d.conn.EgressIP.String()))
	} else {
		verdict, count = "denied", s.denied
		if why.status >= http.StatusInternalServerError {
			verdict, count = "failed", s.failed
		}
		attrs = append(attrs, slog.Int("status", why.status), slog.String("reason", why.message))
	}
	count.Inc()
	s.cfg.Logger.LogAttrs(ctx, slog.LevelInfo, verdict, append(attrs, slog.Duration("took", took))...)
}
