package demo

import (
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

// The receivers' names, which are also their paths.
const (
	healthy = "healthy"
	flaky   = "flaky"
	dead    = "dead"
)

const maxBodyBytes = 16 << 20

type receivers struct {
	url      string
	server   *http.Server
	verifier *webhooks.Webhook
	out      *log.Logger

	flakyRequests atomic.Int64
}

func startReceivers(secret model.Secret, out *log.Logger) (*receivers, error) {
	verifier, err := webhooks.NewWebhookRaw(secret)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &receivers{url: "http://" + listener.Addr().String(), verifier: verifier, out: out}
	mux := http.NewServeMux()
	mux.Handle("POST /"+healthy, r.handler(healthy, func() int { return http.StatusOK }))
	mux.Handle("POST /"+flaky, r.handler(flaky, r.flakyStatus))
	mux.Handle("POST /"+dead, r.handler(dead, func() int { return http.StatusBadGateway }))
	r.server = &http.Server{Handler: mux, ReadTimeout: time.Minute}
	go r.server.Serve(listener) //nolint:errcheck // a receiver that stops shows as failed attempts
	return r, nil
}

func (r *receivers) close() { r.server.Close() }

// flakyStatus fails one request in three, starting with the first.
func (r *receivers) flakyStatus() int {
	if r.flakyRequests.Add(1)%3 == 1 {
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

func (r *receivers) handler(name string, answer func() int) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxBodyBytes))
		if err != nil || r.verifier.Verify(body, req.Header) != nil {
			r.out.Printf("%s  %-7s  refused a bad signature", time.Now().Format(time.TimeOnly), name)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		status := answer()
		r.out.Printf("%s  %-7s  answered %d  %-16q  %s  attempt %s", time.Now().Format(time.TimeOnly), name, status,
			gjson.GetBytes(body, "type").Str, req.Header.Get("webhook-id"), req.Header.Get("webhook-attempt"))
		w.WriteHeader(status)
	}
}
