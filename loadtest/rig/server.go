package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"hooklane/loadtest/sites"
)

// startTimeout lets a new node read ten million endpoints.
const startTimeout = 10 * time.Minute

// ErrExited marks the end of a run in which a process of Hooklane ended without being told to.
var ErrExited = errors.New("a process exited by itself")

// server is a process of hooklane serve.
type server struct {
	*process // nil for one of a Target
	addresses
	name string
	log  *serverLog
}

// serve returns once the server is ready.
func (r *Rig) serve(ctx context.Context, name string, site *sites.Site, args []string) (_ *server, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("%s was not ready in %v", name, startTimeout))
	defer cancel()
	s := &server{name: name, log: &serverLog{logger: r.config.Logger.With("from", name), listening: make(chan addresses, 1)}}
	if r.config.LogDir != "" {
		s.log.path = filepath.Join(r.config.LogDir, name+".log")
	}
	argv := append([]string{r.binary, "serve"}, args...)
	if site != nil {
		argv = site.Command(argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	if files := r.config.OpenFiles; files > 0 {
		cmd = exec.Command("sh", append([]string{"-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(files)}, cmd.Args...)...)
	}
	cmd.Stdout, cmd.Stderr = s.log, s.log
	cmd.Env = append(cleanEnvironment(), "HOOKLANE_ADMIN_KEY="+r.adminKey, "HOOKLANE_MASTER_KEY="+r.masterKey)
	if name == apiName || r.cluster == nil {
		cmd.Env = append(cmd.Env, "HOOKLANE_DATABASE="+r.database, "HOOKLANE_HISTORY="+r.history.url) // with passwords
	}
	on := r.config.NodeCPUs
	if name == apiName {
		on = nil
	}
	exited := func(state *os.ProcessState) { r.config.Abort(fmt.Errorf("%w: %w", ErrExited, s.ended(state))) }
	if s.process, err = startProcess(cmd, on, exited); err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		err = context.Cause(ctx)
	case s.addresses = <-s.log.listening:
		err = poll(ctx, 50*time.Millisecond, func() error { return r.checkReady(ctx, s) })
	}
	if err != nil {
		s.stop(os.Kill)
		return nil, err
	}
	s.log.logger.Info("ready", "pid", cmd.Process.Pid, "ops", s.ops)
	return s, nil
}

func (r *Rig) checkReady(ctx context.Context, s *server) error {
	_, err := r.callOps(ctx, s, "/ready")
	return err
}

// end fails if a server that was asked to stop does not exit cleanly.
func (s *server) end(signal syscall.Signal) error {
	s.stop(signal)
	if signal != syscall.SIGKILL && !s.cmd.ProcessState.Success() {
		return s.ended(s.cmd.ProcessState)
	}
	return nil
}

func (s *server) ended(state *os.ProcessState) error {
	return fmt.Errorf("%s ended (%v):\n%s", s.name, state, strings.Join(s.log.last, ""))
}

const (
	keptLogLines   = 20
	maxLogWarnings = 20
)

// addresses holds a server's base URLs.
type addresses struct{ api, ops string }

// serverLog finds a server's addresses and takeovers in its log, and passes on its first warnings.
type serverLog struct {
	logger    *slog.Logger
	path      string // of a copy, if one is kept
	listening chan addresses

	partial  []byte
	last     []string
	warnings int

	mu    sync.Mutex
	owned Ownership
}

var (
	listeningLine = regexp.MustCompile(`msg=listening(?: api=(\S*))? ops=(\S+)`)
	warningLine   = regexp.MustCompile(`level=(?:WARN|ERROR) msg=(.*)`)
)

func (l *serverLog) Write(p []byte) (int, error) {
	l.partial = append(l.partial, p...)
	whole := bytes.LastIndexByte(l.partial, '\n') + 1
	for line := range strings.Lines(string(l.partial[:whole])) {
		l.read(line)
	}
	l.partial = l.partial[whole:]
	if err := l.keep(p); err != nil { // returning it would close the server's pipe
		l.logger.Warn("could not keep the log", "error", err)
		l.path = ""
	}
	return len(p), nil
}

func (l *serverLog) read(line string) {
	l.last = append(l.last[max(len(l.last)-keptLogLines+1, 0):], line)
	if m := listeningLine.FindStringSubmatch(line); m != nil && len(l.listening) == 0 {
		l.listening <- addresses{api: "http://" + m[1], ops: "http://" + m[2]}
	}
	if m := warningLine.FindStringSubmatch(line); m != nil && l.warnings < maxLogWarnings {
		l.warnings++
		l.logger.Warn("a process logged a warning", "of", m[1])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case strings.Contains(line, `msg="took over partitions"`):
		l.owned = Ownership{TookOver: time.Now()}
	case strings.Contains(line, `msg="caught up"`):
		l.owned.CaughtUp = time.Now()
	}
}

func (l *serverLog) ownership() Ownership {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owned
}

// keep appends, so that one file tells of all the processes on a data directory.
func (l *serverLog) keep(p []byte) error {
	if l.path == "" {
		return nil
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(p)
	return errors.Join(err, file.Close())
}

// page is the text of /metrics.
type page string

func (r *Rig) metrics(ctx context.Context, s *server) (page, error) {
	text, err := r.callOps(ctx, s, "/metrics")
	return page(text), err
}

func (p page) sum(name string) (sum float64) {
	for line := range strings.Lines(string(p)) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			number := strings.TrimSpace(line[strings.LastIndexByte(line, ' '):])
			value, _ := strconv.ParseFloat(number, 64) // Hooklane writes only numbers
			sum += value
		}
	}
	return sum
}

// usageOf asks the system about a process of ours, and any other about itself.
func (r *Rig) usageOf(s *server) (Usage, error) {
	if s.process != nil {
		return usageOf(s.cmd.Process.Pid)
	}
	p, err := r.metrics(context.Background(), s)
	rss := int64(p.sum("process_resident_memory_bytes"))
	cpu := time.Duration(p.sum("process_cpu_seconds_total") * float64(time.Second))
	return Usage{CPU: cpu, RSSBytes: rss, PeakRSSBytes: rss}, err
}
