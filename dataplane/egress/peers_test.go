package egress

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

func TestAServerThatClosesAsTheNextRequestStarts(t *testing.T) {
	for name, leave := range map[string]func(*peer){
		"FIN":          func(p *peer) { p.tcp.Close() },
		"RST":          (*peer).reset,
		"close_notify": func(p *peer) { p.Close() },
		"408":          func(p *peer) { p.say(withBody("408 Request Timeout", "Connection: close\r\n", "")) },
	} {
		t.Run(name, func(t *testing.T) {
			bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
				if secure != nil { // a server that chooses no protocol, and hangs up, is also asked for HTTP/2
					secure.NextProtos = []string{conns.HTTP1}
				}
				s := r.serve(secure, func(p *peer) {
					if p.asked() && p.number < 3 {
						p.say(ok)
						p.asked()
					}
					leave(p)
				})
				r.expect(s.url, 200)
				r.expect(s.url, 200)
				s.expectConns(t, 2)

				// The third connection fails while fresh, and there is no fourth.
				if got := r.post(s.url); name != "408" {
					expectFault(t, got, model.FaultReset, "without a response")
				} else if got.StatusCode != http.StatusRequestTimeout {
					t.Errorf("%+v", got)
				}
				s.expectConns(t, 3)
			})
		})
	}
}

func TestNoResendOnceAResponseHasBegun(t *testing.T) {
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		s := r.serve(secure, func(p *peer) {
			for _, response := range []string{ok, "HTTP/1.1 2"} {
				p.asked()
				p.say(response)
			}
		})
		r.expect(s.url, 200)
		expectFault(t, r.post(s.url), model.FaultReset, "without a response")
		s.expectConns(t, 1)
	})
}

func TestAnAnswerBeforeTheBodyIsRead(t *testing.T) {
	for name, then := range map[string]func(*peer){"close": func(*peer) {}, "reset": (*peer).reset, "stay": (*peer).hang} {
		t.Run(name, func(t *testing.T) {
			bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
				s := r.serve(secure, func(p *peer) {
					if _, err := http.ReadRequest(p.in); err == nil {
						p.say(withBody("413 Too Large", "", "no"))
						then(p)
					}
				})
				// A server that stays must be sent more than the kernel's buffers hold.
				body := make([]byte, map[bool]int{false: 1 << 20, true: 32 << 20}[name == "stay"])
				for range 5 {
					if got := r.start(r.target(s.url, 2*testTimeout), body).next(t); got.StatusCode != http.StatusRequestEntityTooLarge {
						t.Fatalf("%+v", got)
					}
				}
				s.expectConns(t, 5)
			})
		})
	}
}

func TestAnEndlessResponseKeepsItsVerdict(t *testing.T) {
	drip := func(head, each string, pause time.Duration) func(*peer) {
		return func(p *peer) {
			for more := p.asked() && p.say(head); more; more = p.say(each) {
				time.Sleep(pause)
			}
		}
	}
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		r.cfg.BodyTimeout = 50 * time.Millisecond
		for _, script := range []func(*peer){
			drip(chunked, "1\r\nx\r\n", 10*time.Millisecond),
			drip(chunked, "400\r\n"+strings.Repeat("x", 0x400)+"\r\n", 0),
			drip("HTTP/1.1 200 OK\r\n", "A: b\r\n", 10*time.Millisecond),
			always("HTTP/1.1 200 OK\r\n\r\n"),
			always("HTTP/1.1 200 OK\r\n"),
		} {
			r.expect(r.serve(secure, script).url, 200) // well before the attempt's own timeout
			eventually(t, "the connection is closed", func() bool { return r.openConns() == 0 })
		}
	})
}

func TestTimeouts(t *testing.T) {
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		for _, last := range []string{"", "HTTP/1.1 2", "HTTP/1.1 100 Continue\r\n\r\n"} {
			s := r.serve(secure, func(p *peer) {
				p.asked()
				p.say(ok)
				p.asked()
				p.say(last)
				p.hang()
			})
			r.expect(s.url, 200)
			got := r.start(r.target(s.url, 50*time.Millisecond), nil).next(t)
			expectFault(t, got, model.FaultTimeout, "no response within 50ms")
			if got.Duration < 50*time.Millisecond || got.EgressIP != loopback {
				t.Errorf("%+v", got)
			}
			s.expectConns(t, 1)
		}
	})
}

func TestAnEarlierDeadlineDoesNotEndALaterAttempt(t *testing.T) {
	r := newRig(t, conns.Config{IdleTimeout: 200 * time.Millisecond})
	s := r.serve(nil, func(p *peer) {
		for pause := time.Duration(0); p.asked(); pause = 400 * time.Millisecond {
			time.Sleep(pause)
			p.say(ok)
		}
	})
	r.expect(s.url, 200)
	r.expect(s.url, 200)
}

func TestAPeerThatDoesNotRead(t *testing.T) {
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		resume, body := make(chan struct{}), make([]byte, 32<<20)
		s := r.serve(secure, func(p *peer) {
			p.asked()
			p.say(ok)
			select {
			case <-resume:
				always(ok)(p)
			case <-p.over:
			}
		})
		r.expect(s.url, 200)
		expectFault(t, r.start(r.target(s.url, 200*time.Millisecond), body).next(t), model.FaultTimeout, "no response")

		r.expect(s.url, 200)
		idle := r.pool.Take(&r.target(s.url, 0).route, time.Now().Add(testTimeout))
		idle.Release(time.Now())
		socket := &idle.Owner.(*conn).socket
		before := heapBytes()
		done := r.start(r.target(s.url, 2*testTimeout), body) // if this blocked, nothing would resume the server
		eventually(t, "the write is stuck", func() bool {
			return socket.IsActive() && !socket.healthy()
		})
		if grown := heapBytes() - before; grown > 4<<20 {
			t.Errorf("a stuck write holds %d bytes", grown)
		}
		close(resume)
		if got := done.next(t); !got.Delivered() {
			t.Errorf("%+v", got)
		}
	})
}

func TestFloods(t *testing.T) {
	flood := func(w io.Writer, unit string) {
		block := []byte(strings.Repeat(unit, 1+(16<<10)/len(unit)))
		for range 1 << 14 { // 256 MB
			if _, err := w.Write(block); err != nil {
				return
			}
		}
		t.Errorf("a flood of %.20q was never cut off", unit)
	}
	bothSchemes(t, conns.Config{}, func(t *testing.T, r *rig, secure *tls.Config) {
		s := r.serve(secure, func(p *peer) {
			p.asked()
			flood(p, "HTTP/1.1 100 Continue\r\n\r\n")
		})
		expectFault(t, r.post(s.url), model.FaultProtocol, "too much")

		idle := make(chan struct{})
		s = r.serve(secure, func(p *peer) {
			p.asked()
			p.say(ok)
			<-idle
			flood(p, ok)
		})
		r.expect(s.url, 200)
		close(idle)
		eventually(t, "the idle connection is closed", func() bool { return r.openConns() == 0 })
	})
	t.Run("handshake", func(t *testing.T) {
		r := newRig(t, conns.Config{})
		s := r.serve(nil, func(p *peer) {
			// A ServerHello that claims 64 KB, and comes one byte to a record.
			p.say("\x16\x03\x03\x00\x04\x02\x00\xff\xff")
			flood(p, "\x16\x03\x03\x00\x01\x00")
		})
		expectFault(t, r.post(s.https(host)), model.FaultTLS, "more than the limit")
	})
}
