package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// requestGrace is how long requests in hand get to finish when a server stops.
const requestGrace = 5 * time.Second

// serveHTTP serves until ctx ends and the requests in hand have finished.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,     // a full batch on a slow link
		WriteTimeout:      2 * time.Minute, // that, and a ping or a wait for the broker
		IdleTimeout:       2 * time.Minute, // past a load balancer's usual minute, so that it closes first
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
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
