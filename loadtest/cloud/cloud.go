// Package cloud plays SQS, EventBridge and Pub/Sub for load tests. It accepts every message, and checks
// neither credentials nor signatures, so that it takes as little of the machine as it can.
package cloud

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"hooklane/internal/certs"
	"hooklane/loadtest/traffic"
)

// Server listens on loopback, with TLS.
type Server struct {
	URL      string
	RootPEM  []byte
	Requests atomic.Int64

	arrived func(event int)
	server  http.Server
}

// Start returns a Server that calls arrived for each message, on any goroutine.
func Start(arrived func(event int)) (*Server, error) {
	authority, err := certs.NewAuthority()
	if err != nil {
		return nil, err
	}
	certificate, err := authority.Issue("127.0.0.1")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "https://" + listener.Addr().String(), RootPEM: authority.PEM(), arrived: arrived}
	s.server.Handler, s.server.ErrorLog = http.HandlerFunc(s.answer), log.New(io.Discard, "", 0)
	s.server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	go s.server.ServeTLS(listener, "", "") //nolint:errcheck // it ends at Close
	return s, nil
}

// Close ends the server and its connections.
func (s *Server) Close() error { return s.server.Close() }

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	body.Grow(int(max(0, r.ContentLength)) + bytes.MinRead)
	if _, err := body.ReadFrom(r.Body); err != nil {
		return
	}
	s.Requests.Add(1)
	events := eventsIn(body.Bytes())
	var receipts []string
	for i, event := range events {
		s.arrived(event)
		receipts = append(receipts, fmt.Sprintf(`{"Id":"%d","MessageId":"1","EventId":"1"}`, i))
	}
	switch r.Header.Get("X-Amz-Target") {
	case "AmazonSQS.SendMessageBatch":
		fmt.Fprintf(w, `{"Successful":[%s]}`, strings.Join(receipts, ","))
	case "AWSEvents.PutEvents":
		fmt.Fprintf(w, `{"Entries":[%s]}`, strings.Join(receipts, ","))
	default:
		ids := bytes.Repeat([]byte("\x0a\x011"), len(events)) // field 1, of length 1
		_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(ids))), ids...))
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}
}

// eventsIn finds the webhooks' bodies in a request, whether or not they are escaped as JSON strings.
func eventsIn(request []byte) (events []int) {
	for {
		at := bytes.Index(request, []byte(traffic.IDPrefix))
		if at < 0 {
			return events
		}
		before, id := bytes.TrimRight(request[:at], `\"`), request[at:]
		request = bytes.TrimLeft(id[len(traffic.IDPrefix):], "0123456789")
		// An attribute has the id too, but not as the first member of an object.
		if bytes.HasSuffix(before, []byte(`{"id":`)) || bytes.HasSuffix(before, []byte(`{\"id\":`)) {
			events = append(events, traffic.ParseID(id[:len(id)-len(request)]))
		}
	}
}

// NewServiceAccountKey returns the key file of a Google service account that does not exist.
func NewServiceAccountKey() (string, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", err
	}
	file, err := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "load@shop.iam.gserviceaccount.com", "private_key_id": "1",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
	})
	return string(file), err
}
