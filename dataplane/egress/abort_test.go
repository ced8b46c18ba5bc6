package egress

import (
	"context"
	"fmt"
	"net"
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
