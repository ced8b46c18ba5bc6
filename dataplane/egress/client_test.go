package egress

import (
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
	"hooklane/internal/testutil/dnstest"

	"hooklane/dataplane/conns"
)

func heapBytes() int64 {
	runtime.GC()
	runtime.GC() // empties sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// numbered answers with the number of the connection.
func numbered(p *peer) { always(withBody("200 OK", "", fmt.Sprint(p.number)))(p) }

func TestTheLeastRecentlyUsedIsEvicted(t *testing.T) {
	r := newRig(t, conns.Config{MaxConns: 2})
	s := r.serve(r.secure(), numbered)
	var got []string
	for name := range strings.SplitSeq("a b a c a b", " ") {
		got = append(got, r.expect(s.https(name+"."+host), 200).Snippet)
	}
	if want := "1 2 1 3 1 4"; strings.Join(got, " ") != want || r.openConns() != 2 {
		t.Errorf("used connections %v, want %s; %d are open", got, want, r.openConns())
	}
}

func TestPastMaxConnsIsALocalFault(t *testing.T) {
	r := newRig(t, conns.Config{MaxConns: 1})
	s := r.serve(nil, (*peer).hang)
	r.start(r.target(s.url, 2*testTimeout), nil)
	eventually(t, "it has connected", func() bool { return s.accepted.Load() == 1 })
	if got := r.post(s.url); !got.LocalFault || got.Fault == "" {
		t.Errorf("%+v", got)
	}
}

func TestIdleConnectionsClose(t *testing.T) {
	for name, c := range map[string]struct {
		cfg    conns.Config
		script func(*peer)
	}{
		"on the idle timeout": {conns.Config{IdleTimeout: 20 * time.Millisecond}, always(ok)},
		"at the maximum age":  {conns.Config{MaxAge: 100 * time.Millisecond}, always(ok)},
		"when the peer does":  {conns.Config{}, func(p *peer) { p.asked(); p.say(ok, "") }},
	} {
		t.Run(name, func(t *testing.T) {
			bothSchemes(t, c.cfg, func(t *testing.T, r *rig, secure *tls.Config) {
				r.expect(r.serve(secure, c.script).url, 200)
				eventually(t, "it is closed", func() bool { return r.openConns() == 0 })
			})
		})
	}
}

func TestABusyConnectionRetires(t *testing.T) {
	r := newRig(t, conns.Config{MaxAge: 50 * time.Millisecond})
	s := r.serve(nil, numbered)
	eventually(t, "a second connection is used", func() bool { return r.expect(s.url, 200).Snippet != "1" })
}

func TestWaitingRequestsHoldNoGoroutine(t *testing.T) {
	r := newRig(t, conns.Config{})
	n := min(1000, r.pool.MaxConns()/3)
	waiting, answer := make(chan *peer, n), make(chan struct{})
	s := r.serve(r.secure(), func(p *peer) {
		p.asked()
		waiting <- p
		select {
		case <-answer:
			p.say(ok)
		case <-p.over:
		}
	})
	goroutines, heap := runtime.NumGoroutine(), heapBytes()
	target, body, done := r.target(s.url, 2*testTimeout), usualBody(), make(results, n)
	for i := range n {
		r.Send(Request{Target: target, EventID: "evt_1", Attempt: 1, Body: body}, done)
		if i%100 == 99 { // within a listener's backlog
			eventually(t, "the server has caught up", func() bool { return int(s.accepted.Load()) > i })
		}
	}
	eventually(t, "only the server has a goroutine for each", func() bool {
		return len(waiting) == n && runtime.NumGoroutine() < goroutines+n+10
	})
	each := (heapBytes() - heap) / int64(n)
	t.Logf("%d bytes for each connection, both ends", each)
	if each > 48<<10 {
		t.Errorf("each connection holds %d bytes, both ends together", each)
	}
	close(answer)
	for range n {
		if got := done.next(t); !got.Delivered() {
			t.Fatalf("%+v", got)
		}
	}
}

func TestCloseReportsEveryStageAsALocalFault(t *testing.T) {
	r := newRig(t, conns.Config{Dial: dial.Config{Timeout: 2 * testTimeout}})
	r.network(map[string]syscall.Errno{"127.0.0.4": hangs})
	r.dns.Inject("slow.example", dnstest.Silence)
	reached := make(chan struct{}, 4)
	stall := func(secure *tls.Config, reply string) *server {
		return r.serve(secure, func(p *peer) {
			_, _ = p.in.Peek(1)
			p.say(reply)
			reached <- struct{}{}
			p.hang()
		})
	}
	var pending []results
	for url, size := range map[string]int{
		"https://slow.example":          0,
		"https://127.0.0.4":             0,
		stall(nil, "").https(host):      0,
		stall(r.secure(), "").url:       0,
		stall(r.secure(), "HTTP/1").url: 0,
		stall(r.secure(), "").url:       32 << 20,
	} {
		pending = append(pending, r.start(r.target(url, 2*testTimeout), make([]byte, size)))
	}
	eventually(t, "each is stuck", func() bool { return len(reached) == cap(reached) })
	r.pool.Close()
	pending = append(pending, r.start(r.target("https://"+host, 0), nil))
	for _, done := range pending {
		if len(done) != 1 {
			t.Fatal("Close returned before a report")
		}
		if got := <-done; !got.LocalFault || got.Fault == "" {
			t.Errorf("%+v", got)
		}
	}
}

// ticket is the Reporter of one Send.
type ticket struct {
	t         *testing.T
	id        string
	reports   atomic.Int32
	slots     chan struct{}
	delivered *atomic.Int32
}

func (k *ticket) Report(r model.Result) {
	if (r.StatusCode == 0) == (r.Fault == "") || r.Snippet != "" && !strings.HasPrefix(k.id, r.Snippet) {
		k.t.Errorf("%s got %+v", k.id, r)
	}
	if r.Delivered() {
		k.delivered.Add(1)
	}
	if k.reports.Add(1) == 1 {
		<-k.slots
	}
}

// fickle answers with the request's id, or misbehaves at about the time of a timeout.
func fickle(p *peer) {
	rng := rand.New(rand.NewPCG(uint64(p.number), 0))
	for req, _ := p.request(); req != nil; req, _ = p.request() {
		response := withBody("200 OK", "", req.Header.Get("Webhook-Id"))
		switch rng.IntN(24) {
		case 0:
			return
		case 1:
			p.reset()
		case 2:
			p.say(response)
			return
		case 3:
			p.say(response[:rng.IntN(len(response))])
			return
		case 4, 5:
			time.Sleep(time.Duration(rng.IntN(4000)) * time.Microsecond)
			fallthrough
		default:
			p.say(response)
		}
	}
}

func TestExactlyOneReportUnderRaces(t *testing.T) {
	bothSchemes(t, conns.Config{MaxConns: 12, IdleTimeout: 3 * time.Millisecond}, func(t *testing.T, r *rig, secure *tls.Config) {
		var targets []*Target
		for range 2 {
			url := r.serve(secure, fickle).url
			targets = append(targets, r.target(url, 2*time.Millisecond), r.target(url, testTimeout), r.target(url, testTimeout))
		}
		const senders, each = 3, 700
		var delivered atomic.Int32
		var sending sync.WaitGroup
		tickets, slots, body := make([]ticket, senders*each), make(chan struct{}, r.pool.MaxConns()), make([]byte, 40<<10)
		for sender := range senders {
			sending.Go(func() {
				for i := sender * each; i < (sender+1)*each; i++ {
					k := &tickets[i]
					k.t, k.id, k.slots, k.delivered = t, fmt.Sprintf("evt_%05d", i), slots, &delivered
					slots <- struct{}{}
					r.Send(Request{Target: targets[i%len(targets)], EventID: k.id, Body: body[:len(body)>>(i%7)]}, k)
					if i == each*9/10 {
						r.pool.Close()
					}
				}
			})
		}
		sending.Wait()
		for i := range tickets {
			if n := tickets[i].reports.Load(); n != 1 {
				t.Errorf("%s was reported %d times", tickets[i].id, n)
			}
		}
		if r.openConns() != 0 || delivered.Load() < each/4 {
			t.Errorf("%d busy, %d idle; %d delivered", r.connsIn("busy"), r.connsIn("idle"), delivered.Load())
		}
	})
}
