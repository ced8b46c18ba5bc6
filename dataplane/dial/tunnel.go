package dial

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"hooklane/resolver"
)

// What a node and Hooklane's own proxy say to each other, beyond plain CONNECT.
const (
	// SourceListHeader, on a request, lists the addresses that the tunnel may leave from.
	SourceListHeader = "Hooklane-Egress-From"
	// EgressHeader, on a success, names the address that it left from.
	EgressHeader = "Hooklane-Egress-Ip"
	// StatusHeader, on a failure, gives its cause as in RFC 9209.
	StatusHeader = "Proxy-Status"
	// ErrorHeader gives it in words, where clients of Smokescreen look for them.
	ErrorHeader = "X-Smokescreen-Error"

	StatusProhibited = "destination_ip_prohibited"
	StatusUnroutable = "destination_ip_unroutable"
	StatusNoSource   = "proxy_configuration_error"
)

const maxResponseBytes = 16 << 10

// ParseSourceList reads the value of SourceListHeader. An empty value gives the nil list, which allows any address.
func ParseSourceList(text string) (*SourceList, error) {
	if text == "" {
		return nil, nil
	}
	s := new(SourceList)
	for item := range strings.SplitSeq(text, ",") {
		addr, err := netip.ParseAddr(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("%s must list IP addresses", SourceListHeader)
		}
		s.addrs = append(s.addrs, addr)
	}
	return s, nil
}

// tunnel names an address to the proxy and never a host, which it might resolve otherwise.
func (p *proxy) tunnel(ctx context.Context, connectTimeout time.Duration, from *SourceList, to netip.AddrPort) (*Conn, error) {
	reaching, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := p.connect(reaching)
	switch {
	case err == nil:
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case ctx.Err() != nil && p.works(p.dialer.ctx): // the name's other addresses had used up the time
		return nil, ErrTimeout
	default:
		p.startCheck(recheckAfter)
		return nil, p.fault(err)
	}
	conn.To = to
	if err := p.open(ctx, conn, from); err != nil {
		conn.TCP.Close()
		return nil, err
	}
	return conn, nil
}

func (p *proxy) open(ctx context.Context, conn *Conn, from *SourceList) error {
	response, surplus, err := exchange(ctx, conn, p.request(from, conn.To)) //nolint:bodyclose // it is the tunnel
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case TimedOut(err) && p.works(p.dialer.ctx): // so it is still waiting for the destination
		return ErrTimeout
	case err != nil:
		return p.fault(err)
	}
	cause := response.Header.Get(StatusHeader)
	conn.EgressIP, _ = netip.ParseAddr(response.Header.Get(EgressHeader)) // other proxies do not say
	switch status := response.StatusCode; {
	case status/100 == 2 && conn.EgressIP.IsValid() && !from.allows(conn.EgressIP):
		return p.fault(fmt.Errorf("it connected from %s, which is not published", conn.EgressIP))
	case status/100 == 2:
		conn.unread(surplus)
		return nil
	case strings.Contains(cause, "error="+StatusProhibited):
		return resolver.ErrBlocked
	case strings.Contains(cause, "error="+StatusUnroutable):
		return ErrUnroutable
	case strings.Contains(cause, "error="+StatusNoSource):
		_ = p.fault(fmt.Errorf("it has no published address to reach %s from", conn.To.Addr()))
		return ErrNoSource
	case status == http.StatusBadGateway:
		return ErrRefused
	case status == http.StatusGatewayTimeout:
		return ErrTimeout
	default:
		return p.fault(fmt.Errorf("it answered %d %.300q", status, response.Header.Get(ErrorHeader)))
	}
}

func (p *proxy) request(from *SourceList, to netip.AddrPort) string {
	request := fmt.Appendf(nil, "CONNECT %s HTTP/1.1\r\nHost: %[1]s", to)
	if p.Authorization != "" {
		request = append(request, "\r\nProxy-Authorization: "+p.Authorization...)
	}
	if from != nil {
		before := "\r\n" + SourceListHeader + ": "
		for _, addr := range from.addrs {
			request, before = addr.AppendTo(append(request, before...)), ","
		}
	}
	return string(request) + "\r\n\r\n"
}

// exchange returns the head of the proxy's response, and the bytes that came after it.
func exchange(ctx context.Context, conn *Conn, request string) (_ *http.Response, surplus []byte, err error) {
	stop := context.AfterFunc(ctx, func() { conn.TCP.Close() })
	defer func() {
		if !stop() {
			err = ctx.Err()
		}
	}()
	if _, err := io.WriteString(conn, request); err != nil {
		return nil, nil, err
	}
	in := bufio.NewReaderSize(io.LimitReader(conn, maxResponseBytes), 512)
	response, err := http.ReadResponse(in, &http.Request{Method: http.MethodConnect})
	if err != nil {
		return nil, nil, err
	}
	surplus, err = in.Peek(in.Buffered())
	return response, surplus, err
}
