package farm

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"time"
)

const (
	// maxFloodBytes is far past what a sender may take, and keeps a run bounded if it takes all.
	maxFloodBytes    = 1 << 30
	floodBufferBytes = 64 << 10
)

var (
	floodOfBody     = []byte("4000\r\n" + strings.Repeat("x", 0x4000) + "\r\n")
	floodOfInterims = []byte(strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 640))
)

// A flood is, by the endpoint's number, of a success's body, of a failure's, or of interim responses.
const floodOfSuccess, floodOfFailure, floodKinds = 0, 1, 3

// misbehave returns when the connection ends, or at once if that is not this hostility's way.
func (h Hostility) misbehave(conn *tls.Conn, endpoint int32) {
	var err error
	switch h {
	case Flood:
		// Or each flood would encrypt megabytes into this end's buffer, on the cores that the sender shares.
		err = conn.NetConn().(*net.TCPConn).SetWriteBuffer(floodBufferBytes)
		block := floodOfInterims
		statuses := map[int32]string{floodOfSuccess: "200 OK", floodOfFailure: "500 Oops"}
		if status, ok := statuses[endpoint%floodKinds]; ok && err == nil {
			block = floodOfBody
			_, err = io.WriteString(conn, "HTTP/1.1 "+status+"\r\nTransfer-Encoding: chunked\r\n\r\n")
		}
		for sent := 0; err == nil && sent < maxFloodBytes; sent += len(block) {
			_, err = conn.Write(block)
		}
	case Drip:
		text := []byte("HTTP/1.1 500 Oops\r\nX-Slow: " + strings.Repeat("z", 600))
		for i := 0; err == nil && i < len(text); i++ {
			_, err = conn.Write(text[i : i+1])
			time.Sleep(time.Second)
		}
	}
}

func (s *server) stall(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if s.ignore(hello.ServerName, Stall, hello.Conn) {
		return nil, errors.New("stalled")
	}
	return nil, nil
}

// ignore reports whether the host has this hostility. If so, it first holds the
// connection until the behaviour changes, or any sender has given up.
func (s *server) ignore(host string, h Hostility, conn net.Conn) bool {
	const longestTimeout = 30 * time.Second
	number := numberBetween([]byte(host), "e", '.')
	e, _ := s.find(number)
	if e.behaviour.Hostility != h {
		return false
	}
	s.record(Request{UnixNanos: time.Now().UnixNano(), Event: Unread, Endpoint: int32(number), First: true})
	select {
	case <-e.changed.Done():
	case <-time.After(longestTimeout):
	}
	conn.Close()
	return true
}
