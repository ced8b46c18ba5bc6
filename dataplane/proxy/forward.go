package proxy

import (
	"bufio"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"hooklane/dataplane/dial"
)

// forward passes on one plain request, and its response.
func (s *Server) forward(client net.Conn, r *http.Request, upstream *dial.Conn) {
	active := s.sessions.add(client, upstream.TCP)
	defer s.sessions.remove(active)
	dropHeaders(r.Header, dial.SourceListHeader, "X-Smokescreen-Role", "X-Smokescreen-Trace-Id")
	r.Close = true
	if r.UserAgent() == "" {
		r.Header.Set("User-Agent", "") // or net/http adds its own
	}
	var sending sync.WaitGroup
	sending.Go(func() { // beside the reading, since a destination may answer before it has read all
		_ = r.Write(activityConn{upstream, active})
		_, _ = io.Copy(io.Discard, client) // until it has gone, or has its answer
		upstream.Close()
	})
	relayResponse(client, r, activityConn{upstream, active}, upstream)
	upstream.Close()
	closeGracefully(client)
	sending.Wait()
}

func relayResponse(client io.Writer, r *http.Request, from io.Reader, upstream *dial.Conn) {
	limited := &io.LimitedReader{R: from, N: 2 * maxHeadBytes}
	for in := bufio.NewReader(limited); ; {
		response, err := http.ReadResponse(in, r) //nolint:bodyclose // its connection is closed
		if err != nil || response.StatusCode == http.StatusSwitchingProtocols {
			refuse(http.StatusBadGateway, "http_response_incomplete", "the destination gave no HTTP response").write(client)
			return
		}
		dropHeaders(response.Header, dial.ErrorHeader, dial.StatusHeader) // a destination must not pass for the proxy
		response.ProtoMajor, response.ProtoMinor = r.ProtoMajor, r.ProtoMinor
		if response.StatusCode >= http.StatusOK {
			response.Header.Set(dial.EgressHeader, upstream.EgressIP.String())
			response.Close, limited.N = true, math.MaxInt64
			response.Body = io.NopCloser(response.Body) // whose own Close would read it to its end
			_ = response.Write(client)
			return
		}
		if r.ProtoAtLeast(1, 1) {
			_ = response.Write(client) // if the client has gone, the last one fails too
		}
	}
}

// dropHeaders removes the hop-by-hop headers (RFC 9110, section 7.6.1), and the headers named in more.
func dropHeaders(h http.Header, more ...string) {
	named := strings.Split(strings.Join(h.Values("Connection"), ","), ",")
	for _, name := range slices.Concat(more, named, hopByHopHeaders) {
		h.Del(strings.TrimSpace(name))
	}
}

var hopByHopHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Upgrade",
}

// activityConn keeps its session from counting as idle.
type activityConn struct {
	upstream io.ReadWriter
	session  *session
}

func (c activityConn) Read(p []byte) (int, error) {
	defer c.session.touch()
	return c.upstream.Read(p)
}

func (c activityConn) Write(p []byte) (int, error) {
	defer c.session.touch()
	return c.upstream.Write(p)
}
