package farm

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/loadtest/traffic"
)

// Answer is the whole response to a request that is accepted.
const Answer = "HTTP/1.1 200 OK\r\n" + answerEnd

const answerEnd = "Content-Type: text/plain\r\nContent-Length: 2\r\n\r\nok"

// receive answers the requests on one connection.
func (s *server) receive(ctx context.Context, conn *tls.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if conn.Handshake() != nil || s.ignore(conn.ConnectionState().ServerName, NeverRead, conn.NetConn()) {
		return
	}
	if conn.ConnectionState().NegotiatedProtocol == alpnHTTP2 {
		select {
		case s.http2Conns <- conn:
			<-ctx.Done()
		case <-ctx.Done():
		}
		return
	}
	var (
		in       = bufio.NewReader(conn)
		hook     webhook
		verifier verifier
		answer   []byte
		source   [4]byte
		resumed  = conn.ConnectionState().DidResume
	)
	copy(source[:], conn.RemoteAddr().(*net.TCPAddr).IP.To4())
	for first := true; hook.read(in) == nil; first = false {
		r, e := s.decide(&hook, &verifier)
		if e.behaviour.OnlyHTTP2 {
			_, _ = io.WriteString(conn, http1Refusal) // the connection is closed either way
			return
		}
		r.First, r.Resumed, r.Source = first, resumed, source
		switch {
		case e.behaviour.Quiet:
		case bytes.HasPrefix(hook.id, []byte("batch_")):
			s.recordBatch(r, hook.body)
		default:
			s.record(r)
		}
		if r.Status == 0 || e.behaviour.Hostility == Flood {
			stop := context.AfterFunc(e.changed, func() { conn.Close() })
			e.behaviour.Hostility.misbehave(conn, r.Endpoint)
			_, _ = io.Copy(io.Discard, in) // until either side gives up
			stop()
			return
		}
		time.Sleep(e.behaviour.Delay)
		answer = append(answer[:0], answerTo(r)...)
		if _, err := conn.Write(answer); err != nil {
			return
		}
		if b := &e.behaviour; b.IdleTo > 0 {
			_ = conn.SetReadDeadline(time.Now().Add(b.idleTimeoutOf(int(r.Endpoint)))) // if it is closed, the read says so
			if _, err := in.Peek(1); err != nil || conn.SetReadDeadline(time.Time{}) != nil {
				return
			}
		}
	}
}

// recordBatch reports each event of a batch as a request of its own.
func (s *server) recordBatch(r Request, body []byte) {
	for _, id := range gjson.GetBytes(body, "events.#.id").Array() {
		r.Event = int32(traffic.ParseID([]byte(id.Str)))
		s.record(r)
		r.First = false
	}
}

func (b *Behaviour) idleTimeoutOf(endpoint int) time.Duration {
	_, share := math.Modf(float64(endpoint) * math.Phi)
	return b.IdleFrom + time.Duration(share*float64(b.IdleTo-b.IdleFrom))
}

// decide decides what a request gets.
func (s *server) decide(hook *webhook, v *verifier) (Request, endpoint) {
	now, event := time.Now(), traffic.ParseID(hook.id)
	r := Request{
		UnixNanos: now.UnixNano(), Event: int32(event), Endpoint: int32(hook.endpoint),
		Attempt: int32(hook.attempt), Status: http.StatusBadRequest,
	}
	e, found := s.find(hook.endpoint)
	switch run, luck := s.run.Load(), rand.Float64(); {
	case !found, s.named && hook.host != run.hostOf(hook.endpoint):
		r.Endpoint = -1
	case e.behaviour.Unchecked:
		r.Status = http.StatusOK
	case !v.verify(e.key, hook, now):
		r.Flaw = BadSignature
	case !run.corpus.IsBody(hook.body, event):
		r.Flaw = BadBody
	case e.behaviour.Hostility == Flood && r.Endpoint%floodKinds == floodOfSuccess:
		r.Status = http.StatusOK
	case e.behaviour.Hang, e.behaviour.Hostility != Friendly, 1-luck <= e.behaviour.HangShare:
		r.Status = 0
	case luck < e.behaviour.FailShare:
		r.Status = int16(cmp.Or(e.behaviour.FailStatus, http.StatusServiceUnavailable))
	default:
		r.Status = http.StatusOK
	}
	return r, e
}

func answerTo(r Request) string {
	if r.Status == http.StatusOK {
		return Answer
	}
	return fmt.Sprintf("HTTP/1.1 %d %s\r\n%s", r.Status, http.StatusText(int(r.Status)), answerEnd)
}
