package floor

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"net/url"
	"runtime"
	"strconv"
	"time"

	"hooklane/loadtest/cpu"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/traffic"
)

const (
	warmUpRounds = 4
	timeout      = time.Minute
)

// Config names an endpoint of a farm that answers at once.
type Config struct {
	Farm        *farm.Client
	Endpoint    int
	Key         []byte
	Corpus      *traffic.Corpus
	Connections int
	Duration    time.Duration
}

// Measure returns the user and system CPU time of one request.
func Measure(ctx context.Context, c Config) (time.Duration, error) {
	target, err := url.Parse(c.Farm.URL(c.Endpoint))
	if err != nil {
		return 0, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Farm.RootPEM)
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: target.Hostname(), DynamicRecordSizingDisabled: true}}
	s := &sender{
		corpus: c.Corpus, mac: hmac.New(sha256.New, c.Key), answer: make([]byte, len(farm.Answer)),
		head: "POST " + target.Path + " HTTP/1.1\r\nHost: " + target.Host +
			"\r\nUser-Agent: hooklane-load\r\nContent-Type: application/json\r\nwebhook-attempt: 1\r\nwebhook-id: ",
	}
	for range c.Connections {
		conn, err := dialer.DialContext(ctx, "tcp", c.Farm.Addr.String())
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		if err := conn.SetDeadline(time.Now().Add(c.Duration + timeout)); err != nil {
			return 0, err
		}
		s.conns = append(s.conns, conn)
	}
	for range warmUpRounds {
		if err := s.round(); err != nil {
			return 0, err
		}
	}
	runtime.GC() // or the handshakes' garbage would be collected on the clock

	sentBefore, cpuBefore := s.sent, cpu.Used()
	for end := time.Now().Add(c.Duration); ctx.Err() == nil; {
		if err := s.round(); err != nil {
			return 0, err
		}
		if time.Now().After(end) {
			return (cpu.Used() - cpuBefore) / time.Duration(s.sent-sentBefore), nil
		}
	}
	return 0, context.Cause(ctx)
}

type sender struct {
	corpus *traffic.Corpus
	mac    hash.Hash
	head   string
	conns  []io.ReadWriter
	sent   int

	body, text, request, answer []byte
}

// round writes to every connection and then reads from each. By then most
// answers are there, so next to nothing is spent on waiting and waking.
func (s *sender) round() error {
	now := time.Now().Unix()
	for _, conn := range s.conns {
		if _, err := conn.Write(s.next(now)); err != nil {
			return err
		}
	}
	for _, conn := range s.conns {
		if _, err := io.ReadFull(conn, s.answer); err != nil {
			return err
		}
		if string(s.answer) != farm.Answer {
			return fmt.Errorf("the receiver answered %q", s.answer)
		}
	}
	return nil
}

func (s *sender) next(unixSeconds int64) []byte {
	s.sent++
	s.body = s.corpus.AppendBody(s.body[:0], s.sent, "2026-11-02T09:15:00.123Z")
	s.text = append(strconv.AppendInt(append(traffic.AppendID(s.text[:0], s.sent), '.'), unixSeconds, 10), '.')
	s.mac.Reset()
	s.mac.Write(s.text)
	s.mac.Write(s.body)
	s.text = s.mac.Sum(s.text[:0])

	r := traffic.AppendID(append(s.request[:0], s.head...), s.sent)
	r = strconv.AppendInt(append(r, "\r\nwebhook-timestamp: "...), unixSeconds, 10)
	r = base64.StdEncoding.AppendEncode(append(r, "\r\nwebhook-signature: v1,"...), s.text)
	r = strconv.AppendInt(append(r, "\r\nContent-Length: "...), int64(len(s.body)), 10)
	s.request = append(append(r, "\r\n\r\n"...), s.body...)
	return s.request
}
