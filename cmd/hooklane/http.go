package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"hooklane/cmd/hooklane/internal/linger"
	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/internal/connlimit"
)

// requestGrace is how long requests in hand get to finish when a server stops.
const requestGrace = 5 * time.Second

// listenOn opens --listen, with TLS unless config is nil.
func listenOn(address settings.Address, config *tls.Config) (net.Listener, error) {
	listener, err := net.Listen("tcp", string(address))
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return withTLS(listener, config), nil
}

// withTLS leaves a listener as it is if config is nil.
func withTLS(listener net.Listener, config *tls.Config) net.Listener {
	if config == nil {
		return listener
	}
	return tls.NewListener(listener, config)
}

// rareLog passes on a few of net/http's complaints a second, since any stranger can cause one with each connection.
// Its log.Logger calls it one at a time.
type rareLog struct {
	log              *slog.Logger
	second           int64
	written, omitted int
}

func (r *rareLog) Write(line []byte) (int, error) {
	const perSecond = 5
	if now := time.Now().Unix(); now != r.second {
		r.second, r.written = now, 0
	}
	if r.written == perSecond {
		r.omitted++
		return len(line), nil
	}
	log := r.log
	if r.omitted > 0 {
		log = log.With("lines_omitted", r.omitted)
	}
	log.Warn(strings.TrimSpace(string(line)))
	r.written, r.omitted = r.written+1, 0
	return len(line), nil
}

// serveHTTP serves until ctx ends and the requests in hand have finished.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true) // for gRPC
	server := &http.Server{
		Handler:           handler,
		Protocols:         &protocols,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,     // a full batch on a slow link
		WriteTimeout:      2 * time.Minute, // that, and a ping or a wait for the broker
		IdleTimeout:       2 * time.Minute, // past a load balancer's usual minute, so that it closes first
		MaxHeaderBytes:    64 << 10,
		ConnState:         linger.ConnState,
		ConnContext:       connlimit.ConnContext,
		ErrorLog:          stdlog.New(&rareLog{log: log}, "", 0),
		HTTP2: &http.HTTP2Config{
			// The timeouts above only queue a frame, which a peer that does not read never takes.
			WriteByteTimeout: 30 * time.Second,
			// By default one request that is not being read can take its connection's whole window.
			MaxReceiveBufferPerStream:     256 << 10,
			MaxReceiveBufferPerConnection: 4<<20 - 1, // the most that is allowed
			MaxReadFrameSize:              16 << 10,  // a frame's buffer is made before its caller is known
		},
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		log.Warn("cutting off requests that did not finish", "after", requestGrace)
		return server.Close()
	}
	return nil
}
