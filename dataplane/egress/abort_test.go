package egress

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

func TestAnAbortEndsARequestWhereverItWaits(t *testing.T) {
	for _, stage := range []string{"handshake", "token", "answer"} {
		t.Run(stage, func(t *testing.T) {
			r, silent := newRig(t, conns.Config{}), must(net.Listen("tcp", "127.0.0.1:0"))
			defer silent.Close()
			address := fmt.Sprintf("%s:%d", host, silent.Addr().(*net.TCPAddr).Port)
			target := map[string]model.Target{
				"handshake": {URL: "https://" + address},
				"token":     oauthTarget("http://"+address, "http://"+address),
				"answer":    {URL: "http://" + address},
			}[stage]
			target.Secret = secret

			ctx, abort := context.WithCancel(t.Context())
			done := make(results, 1)
			r.Send(Request{Target: must(r.Prepare(target, 2*testTimeout)), EventID: "evt_1", Attempt: 1, Abort: ctx}, done)
			peer := must(silent.Accept())
			defer peer.Close()
			must(peer.Read(make([]byte, 1)))
			abort()
			if got := done.next(t); got.StatusCode != 0 || got.Fault == "" {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestATokenRequestEndsWithItsAttemptAndAnotherTakesOver(t *testing.T) {
	r := newRig(t, conns.Config{})
	var asked atomic.Int32
	issuer := r.serve(nil, func(p *peer) {
		if p.asked() && asked.Add(1) <= 2 {
			p.hang()
		}
		p.say(withBody("200 OK", "Content-Type: application/json\r\n", `{"access_token":"a"}`))
	})
	target := r.prepare(oauthTarget(r.serve(nil, always(ok)).url, issuer.url))
	startRequest := func(number int32) (abort func()) {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(results, 1)
		r.Send(Request{Target: target, EventID: "evt_1", Attempt: 1, Abort: ctx}, done)
		eventually(t, "it has asked for a token", func() bool { return asked.Load() == number })
		return func() {
			cancel()
			if got := done.next(t); !got.LocalFault {
				t.Errorf("the aborted attempt got %+v", got)
			}
		}
	}
	startRequest(1)()
	if n := r.openConns(); n != 0 {
		t.Fatalf("%d connections are held for no attempt", n)
	}

	abort := startRequest(2)
	waiting := r.start(target, nil)
	abort()
	if got := waiting.next(t); !got.Delivered() {
		t.Errorf("the attempt that shared the request got %+v", got)
	}
}
