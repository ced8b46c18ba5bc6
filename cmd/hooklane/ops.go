package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/pprof"
	"runtime"

	"github.com/VictoriaMetrics/metrics"
)

func newMetrics() *metrics.Set {
	set := metrics.NewSet()
	set.NewGauge(fmt.Sprintf("hooklane_build_info{version=%q}", version()), nil).Set(1)
	return set
}

// opsHandler serves what operators and orchestrators ask of every role.
func opsHandler(set *metrics.Set, ready func(context.Context) error) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		set.WritePrometheus(w)
		metrics.WriteProcessMetrics(w)
		metrics.WriteFDMetrics(w)
	})
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		if err := ready(r.Context()); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	// pprof.Cmdline is left out, because keys may be on the command line.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/mutex", mutexProfile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

// mutexProfile records waits for locks only for the seconds that are asked for, since recording them costs time.
func mutexProfile(w http.ResponseWriter, r *http.Request) {
	runtime.SetMutexProfileFraction(1)
	defer runtime.SetMutexProfileFraction(0)
	pprof.Handler("mutex").ServeHTTP(w, r)
}
