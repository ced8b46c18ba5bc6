package egress

import (
	"bytes"
	"crypto/tls"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

const usualResponse = "HTTP/1.1 200 OK\r\nDate: Mon, 02 Nov 2026 09:15:00 GMT\r\nContent-Type: text/plain\r\nContent-Length: 2\r\n\r\nok"

func usualBody() []byte { return append(bytes.Repeat([]byte("x"), 2047), '$') }

// answerCheaply allocates nothing for a request with the usual body.
func answerCheaply(p *peer) {
	buf, response := make([]byte, 4096), []byte(usualResponse)
	for {
		n, err := p.Read(buf)
		if err != nil {
			return
		}
		if buf[n-1] == '$' {
			_, _ = p.Write(response)
		}
	}
}

func TestAllocationBudget(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector empties sync.Pools")
	}
	r, done := newRig(t, conns.Config{}), make(results, 1)
	req := Request{Target: r.target(r.serve(r.secure(), answerCheaply).url, 0), EventID: "evt_1", Attempt: 1, Body: usualBody()}
	got := testing.AllocsPerRun(500, func() {
		r.Send(req, done)
		if result := <-done; !result.Delivered() {
			t.Fatalf("%+v", result)
		}
	})
	if budget := 8.0; got > budget {
		t.Errorf("%v allocations for a warm request, the server's included; the budget is %v", got, budget)
	}
}

func TestASmallRequestIsOneRecord(t *testing.T) {
	r, sizes := newRig(t, conns.Config{}), make(chan int, 1)
	s := r.serve(r.secure(), func(p *peer) {
		buf := make([]byte, 2*recordBytes)
		n, _ := p.Read(buf) // crypto/tls returns one record at a time
		sizes <- bytes.Count(buf[:n], []byte("x$"))
		p.say(ok)
	})
	r.start(r.target(s.url, 0), usualBody()).next(t)
	if <-sizes != 1 {
		t.Error("the first record did not hold the end of the body")
	}
}

const benchConns = 256

// reportCPU adds the process's CPU time per request, which includes the server's.
func reportCPU(b *testing.B) func() {
	used := func() int64 {
		var u syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u)
		return u.Utime.Nano() + u.Stime.Nano()
	}
	before := used()
	b.ReportAllocs()
	b.ResetTimer()
	return func() { b.ReportMetric(float64(used()-before)/float64(b.N), "cpu-ns/op") }
}

// BenchmarkSend keeps 256 requests in flight from one goroutine, as a node does.
func BenchmarkSend(b *testing.B) {
	r, done := newRig(b, conns.Config{}), make(results, benchConns)
	req := Request{Target: r.target(r.serve(r.secure(), answerCheaply).url, 0), EventID: "evt_1", Attempt: 1, Body: usualBody()}
	var last model.Result
	round := func(n int) {
		for range n {
			if last = <-done; !last.Delivered() {
				b.Fatalf("%+v", last)
			}
			r.Send(req, done)
		}
	}
	for range benchConns {
		r.Send(req, done)
	}
	round(20 * benchConns)
	defer reportCPU(b)()
	round(b.N)
}

// BenchmarkFloor only signs, writes and reads, against the same server.
func BenchmarkFloor(b *testing.B) {
	r := newRig(b, conns.Config{})
	s := r.serve(r.secure(), answerCheaply)
	req := Request{Target: r.target(s.url, 0), EventID: "evt_1", Attempt: 1, Body: usualBody()}
	var left atomic.Int64
	left.Store(int64(b.N))
	start, done := make(chan struct{}), make(chan error)
	for range benchConns {
		tcp := must(net.DialTCP("tcp", nil, &net.TCPAddr{IP: loopback.AsSlice(), Port: s.port}))
		conn := tls.Client(tcp, &tls.Config{ServerName: host, RootCAs: r.authority.Pool(), DynamicRecordSizingDisabled: true})
		if err := conn.Handshake(); err != nil {
			b.Fatal(err)
		}
		go func() {
			var err error
			buf := make([]byte, 4096)
			for <-start; err == nil && left.Add(-1) >= 0; {
				if _, err = conn.Write(append(req.appendHead(buf[:0], time.Now()), req.Body...)); err == nil {
					_, err = conn.Read(buf)
				}
			}
			conn.Close()
			done <- err
		}()
	}
	defer reportCPU(b)()
	close(start)
	for range benchConns {
		if err := <-done; err != nil {
			b.Error(err)
		}
	}
}
