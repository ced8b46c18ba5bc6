package dispatch

import (
	"sync"
	"testing"
)

func TestAMailboxKeepsEachWritersOrderAndMissesNoWakeUp(t *testing.T) {
	const writers, each = 4, 20_000
	m := newMailbox()
	var writing sync.WaitGroup
	for w := range writers {
		writing.Go(func() {
			for n := range each {
				req := &request{sent: sentBody{checksum: uint32(n)}}
				req.result.StatusCode = w
				m.put(req)
			}
		})
	}
	var next [writers]uint32
	for left := writers * each; left > 0; {
		<-m.filled
		m.drain(func(req *request) {
			if w := req.result.StatusCode; req.sent.checksum != next[w] {
				t.Fatalf("writer %d: got %d, want %d", w, req.sent.checksum, next[w])
			}
			next[req.result.StatusCode]++
			left--
		})
	}
	writing.Wait()
}
