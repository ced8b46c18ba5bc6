package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

func (r *rig) withoutHTTP2(url string) *Target {
	return r.prepare(model.Target{URL: url, NoHTTP2: true})
}

// goServer is net/http's server with some versions of HTTP.
type goServer struct {
	url   string
	conns atomic.Int32
}

func (r *rig) serveGo(http1, http2 bool, settings *http.HTTP2Config, handle http.HandlerFunc) *goServer {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	s := &goServer{url: fmt.Sprintf("https://%s:%d/in%%2Fx?a=b", host, l.Addr().(*net.TCPAddr).Port)}
	server := &http.Server{
		Handler: handle, TLSConfig: r.secure(), Protocols: new(http.Protocols), HTTP2: settings, ErrorLog: log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { s.conns.Add(1); return ctx },
	}
	server.Protocols.SetHTTP1(http1)
	server.Protocols.SetHTTP2(http2)
	go server.ServeTLS(l, "", "") //nolint:errcheck // Close ends it
	r.t.Cleanup(func() { server.Close() })
	return s
}

func sayVersion(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Proto) }

func (r *rig) expectAnswer(target *Target, status int, snippet string) {
	r.t.Helper()
	if got := r.try(target); got.StatusCode != status || got.Snippet != snippet {
		r.t.Errorf("want %d %q, got %d %q %s", status, snippet, got.StatusCode, got.Snippet, got.Message)
	}
}

func TestHTTP2IsUsedOnlyWhereHTTP1IsRefused(t *testing.T) {
	r := newRig(t, conns.Config{})
	r.expectAnswer(r.target(r.serveGo(true, true, nil, sayVersion).url, testTimeout), 200, "HTTP/1.1")

	only2 := r.serveGo(false, true, nil, sayVersion)
	target := r.target(only2.url, testTimeout)
	for range 3 {
		r.expectAnswer(target, 200, "HTTP/2.0")
	}
	if got := only2.conns.Load(); got != 2 {
		t.Errorf("%d connections, want one that is refused and one that is kept", got)
	}
	if got := r.try(r.withoutHTTP2(only2.url)); got.Delivered() {
		t.Error("HTTP/2 was used though it is off")
	}

	for _, status := range []int{505, 426, 464} {
		var wanted atomic.Int32
		picky := func(w http.ResponseWriter, req *http.Request) {
			if int32(req.ProtoMajor) != wanted.Load() {
				w.WriteHeader(status)
			}
			sayVersion(w, req)
		}
		target = r.target(r.serveGo(true, true, nil, picky).url, testTimeout)
		wanted.Store(2)
		r.expectAnswer(target, 200, "HTTP/2.0")
		wanted.Store(1)
		r.expectAnswer(target, 200, "HTTP/1.1")
		wanted.Store(0) // with no HTTP/2 to go to, the server's own answer is kept
		r.expectAnswer(r.target(r.serveGo(true, false, nil, picky).url, testTimeout), status, "HTTP/1.1")
	}
}

func TestOneOddRefusalDoesNotStrandAnEndpointOnHTTP2(t *testing.T) {
	for name, toPreface := range map[string]string{"a hang-up": "", "a page": "<!DOCTYPE html>"} {
		r := newRig(t, conns.Config{})
		var requests atomic.Int32
		s := r.serve(nil, func(p *peer) {
			for req, _ := p.request(); req != nil; req, _ = p.request() {
				switch {
				case req.Method == "PRI":
					p.say(toPreface)
					return
				case requests.Add(1) == 2:
					p.say(withBody("426 Odd", "", ""))
				default:
					p.say(ok)
				}
			}
		})
		target := r.target(s.url, testTimeout)
		for _, want := range []int{200, 426, 200} {
			if got := r.try(target); got.StatusCode != want {
				t.Errorf("%s: got %+v, want %d", name, got, want)
			}
		}
	}
}

func TestHTTP2KeepsThePathAsItWasTyped(t *testing.T) {
	r := newRig(t, conns.Config{})
	s := r.serveGo(false, true, nil, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.RequestURI) })
	for _, path := range []string{"/a%2Fb|c{d}?e=|%20", "//a/b", "/", "/a?"} {
		r.expectAnswer(r.target(strings.TrimSuffix(s.url, "/in%2Fx?a=b")+path, testTimeout), 200, path)
	}
}

func TestHTTP2RequestsArriveSignedThroughASmallWindow(t *testing.T) {
	r := newRig(t, conns.Config{})
	s := r.serveGo(false, true, &http.HTTP2Config{MaxReceiveBufferPerStream: 1000}, func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if err := must(standardwebhooks.NewWebhook(secret)).Verify(body, req.Header); err != nil {
			t.Error(err)
		}
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, req.Method, " ", req.RequestURI, " ", req.ContentLength, " ", len(req.Header.Get("X-Long")), " ", req.Header.Get("Accept"))
	})
	target := r.prepare(model.Target{URL: s.url, Method: "PUT", Headers: map[string]string{"X-Long": strings.Repeat("x", 5000), "accept": "a/b"}})
	for _, size := range []int{0, 2048, 1 << 20} {
		got := r.start(target, bytes.Repeat([]byte("x"), size)).next(t)
		if got.Snippet != fmt.Sprint("PUT /in%2Fx?a=b ", size, " 5000 a/b") || got.RetryAfter != 7*time.Second || !got.EgressIP.IsValid() {
			t.Errorf("%+v", got)
		}
	}
}

func TestHTTP2FillsAConnectionBeforeItOpensAnother(t *testing.T) {
	r := newRig(t, conns.Config{})
	var arrived sync.WaitGroup
	s := r.serveGo(false, true, &http.HTTP2Config{MaxConcurrentStreams: 10}, func(_ http.ResponseWriter, req *http.Request) {
		if req.ContentLength > 0 {
			arrived.Done()
			arrived.Wait()
		}
	})
	target := r.target(s.url, testTimeout)
	r.expectAnswer(target, 200, "")
	arrived.Add(20)
	var all []results
	for range 20 {
		all = append(all, r.start(target, []byte("x")))
	}
	for _, done := range all {
		if got := done.next(t); !got.Delivered() {
			t.Errorf("%+v", got)
		}
	}
	if idle := r.connsIn("idle"); idle != 2 || r.openConns() != 2 {
		t.Errorf("%d of %d connections are idle, want 2", idle, r.openConns())
	}
}

func TestABurstOnNewConnectionsKeepsToTheServersLimitOnStreams(t *testing.T) {
	r := newRig(t, conns.Config{})
	s := r.serveGo(false, true, &http.HTTP2Config{MaxConcurrentStreams: 1}, func(http.ResponseWriter, *http.Request) {})
	for range 10 {
		target := r.target(s.url, testTimeout)
		var all []results
		for range 20 {
			all = append(all, r.start(target, []byte("x")))
		}
		for _, done := range all {
			if got := done.next(t); !got.Delivered() {
				t.Fatalf("%+v", got)
			}
		}
	}
}

func TestAnHTTP2RequestThatHangsLeavesTheOthersAlone(t *testing.T) {
	r := newRig(t, conns.Config{})
	s := r.serveGo(false, true, nil, func(_ http.ResponseWriter, req *http.Request) {
		if req.ContentLength > 0 {
			<-req.Context().Done()
		}
	})
	target := r.target(s.url, 2*time.Second)
	r.expectAnswer(target, 200, "")
	hanging := r.start(target, []byte("x"))
	eventually(t, "the request hangs", func() bool { return r.connsIn("busy") == 1 })
	r.expectAnswer(target, 200, "")
	expectFault(t, hanging.next(t), model.FaultTimeout, "no response within 2s")
	r.expectAnswer(target, 200, "")
	if got := s.conns.Load(); got != 3 {
		t.Errorf("%d connections, want one that is kept, and HTTP/1.1 refused at first and after the timeout", got)
	}

	atShutdown := r.start(target, []byte("x"))
	eventually(t, "the request hangs", func() bool { return r.connsIn("busy") == 1 })
	r.pool.Close()
	if got := atShutdown.next(t); !got.LocalFault {
		t.Errorf("%+v", got)
	}
}

// framePeer is an HTTP/2 server that a test scripts frame by frame.
type framePeer struct {
	*peer
	*http2.Framer
}

// serveFrames sends its settings at once, which refuses HTTP/1.1. The script is given each request's stream.
func (r *rig) serveFrames(secure *tls.Config, script func(p framePeer, stream uint32) (more bool)) *server {
	if secure != nil {
		secure.NextProtos = []string{conns.HTTP2}
	}
	return r.serve(secure, func(raw *peer) {
		p := framePeer{raw, http2.NewFramer(raw, raw.Conn)}
		preface := make([]byte, len(http2.ClientPreface))
		_ = p.WriteSettings()
		if _, err := io.ReadFull(raw.Conn, preface); err != nil || string(preface) != http2.ClientPreface {
			_, _ = io.Copy(io.Discard, raw.Conn)
			return
		}
		for {
			frame, err := p.ReadFrame()
			if err != nil {
				return
			}
			if headers, is := frame.(*http2.HeadersFrame); is && !script(p, headers.StreamID) {
				return
			}
		}
	})
}

func (p framePeer) answer(stream uint32, ended bool) bool {
	var block bytes.Buffer
	_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: ":status", Value: "200"})
	return p.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: ended}) == nil
}

func TestAnHTTP2RequestThatWasNotProcessedIsSentAgain(t *testing.T) {
	for name, turnAway := range map[string]func(p framePeer, stream uint32) bool{
		"REFUSED_STREAM": func(p framePeer, stream uint32) bool {
			return p.WriteRSTStream(stream, http2.ErrCodeRefusedStream) == nil
		},
		"GOAWAY": func(p framePeer, stream uint32) bool {
			return p.WriteGoAway(max(stream, 2)-2, http2.ErrCodeNo, nil) == nil
		},
		"a hang-up": func(framePeer, uint32) bool { return false },
	} {
		t.Run(name, func(t *testing.T) {
			bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
				var requests, turnAwayUpTo atomic.Int32
				s := r.serveFrames(secure, func(p framePeer, stream uint32) bool {
					if requests.Add(1) <= turnAwayUpTo.Load() {
						return turnAway(p, stream)
					}
					return p.answer(stream, true)
				})
				target := r.target(s.url, testTimeout)
				r.expectAnswer(target, 200, "")
				turnAwayUpTo.Store(2)
				r.expectAnswer(target, 200, "")

				turnAwayUpTo.Store(1000)
				if got := r.try(target); got.Fault != model.FaultReset || requests.Load() > 4+maxStreamResends || s.accepted.Load() > 3+maxOpened {
					t.Errorf("after %d requests on %d connections: %+v", requests.Load(), s.accepted.Load(), got)
				}
			})
		})
	}
}

func TestAHostileHTTP2ServerCostsLittle(t *testing.T) {
	for name, c := range map[string]struct {
		script func(p framePeer, stream uint32) bool
		status int
		fault  model.Fault
		says   string
	}{
		"a flood of frames": {func(p framePeer, _ uint32) bool {
			for p.WriteRawFrame(0x77, 0, 0, make([]byte, 1000)) == nil { //nolint:revive // the condition writes
			}
			return false
		}, 0, model.FaultProtocol, "sent too much"},
		"an endless body": {func(p framePeer, stream uint32) bool {
			for ok := p.answer(stream, false); ok; ok = p.WriteData(stream, false, make([]byte, 1000)) == nil { //nolint:revive // likewise
			}
			return false
		}, 200, "", ""},
		"a reset": {func(p framePeer, stream uint32) bool {
			return p.WriteRSTStream(stream, http2.ErrCodeEnhanceYourCalm) == nil
		}, 0, model.FaultReset, "ENHANCE_YOUR_CALM"},
		"it stops reading": {func(p framePeer, stream uint32) bool {
			_, _ = p.WriteWindowUpdate(0, 1<<30), p.WriteWindowUpdate(stream, 1<<30)
			p.hang()
			return false
		}, 0, model.FaultTimeout, "no response"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, conns.Config{})
			got := r.start(r.target(r.serveFrames(r.secure(), c.script).url, 2*time.Second), make([]byte, 10<<20)).next(t)
			if got.StatusCode != c.status || got.Fault != c.fault || !strings.Contains(got.Message, c.says) {
				t.Errorf("got %d %s: %s", got.StatusCode, got.Fault, got.Message)
			}
		})
	}
}

func TestAnAttemptDoesNotWaitOutALaterOnesConnection(t *testing.T) {
	a := &webhookAttempt{Request: Request{Target: &Target{timeout: time.Second}}}
	a.clock = conns.Clock{Started: time.Now().Add(-time.Second), Timeout: time.Second}
	later := &opening{began: time.Now(), done: make(chan struct{})}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if got := later.await(ctx, a); got.Fault != model.FaultTimeout || !got.Shared {
		t.Errorf("got %+v", got)
	}

	// The opener of its own burst may be waiting for a handshake slot, which is no fault of the receiver's.
	together := &opening{began: a.clock.Started.Add(time.Millisecond), done: make(chan struct{})}
	time.AfterFunc(20*time.Millisecond, func() { close(together.done) })
	if got := together.await(ctx, a); got.Fault != "" {
		t.Errorf("in one burst, got %+v", got)
	}
}
