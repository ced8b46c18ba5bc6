package rig

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	startTimeout   = 2 * time.Minute
	keptLogLines   = 20
	maxLogWarnings = 20
)

// server is a process of hooklane serve.
type server struct {
	*process
	api, ops string // base URLs
}

// serve returns once the server is ready.
func (r *Rig) serve(ctx context.Context, name string, args []string) (*server, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("the %s was not ready in %v", name, startTimeout))
	defer cancel()
	log := &serverLog{logger: r.config.Logger.With("from", name), listening: make(chan server, 1)}
	cmd := exec.Command(r.binary, append([]string{"serve"}, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	// The user's own settings could point the run at a real deployment.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HOOKLANE_") }),
		"HOOKLANE_ADMIN_KEY="+r.adminKey, "HOOKLANE_MASTER_KEY="+r.masterKey)
	p, err := startProcess(cmd, func(state *os.ProcessState) {
		r.config.Abort(fmt.Errorf("the %s ended (%v):\n%s", name, state, strings.Join(log.last, "")))
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
	case s := <-log.listening:
		for s.process = p; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if _, err := r.call(ctx, http.MethodGet, s.ops+"/ready", "", nil); err == nil {
				log.logger.Info("ready", "pid", cmd.Process.Pid, "ops", s.ops)
				return &s, nil
			}
		}
	}
	p.stop(os.Kill)
	return nil, context.Cause(ctx)
}

// serverLog finds a server's addresses in its log, and passes on its first warnings.
type serverLog struct {
	logger    *slog.Logger
	listening chan server

	partial  []byte
	last     []string
	warnings int
}

var (
	listeningLine = regexp.MustCompile(`msg=listening(?: api=(\S*))? ops=(\S+)`)
	warningLine   = regexp.MustCompile(`level=(?:WARN|ERROR) msg=(.*)`)
)

func (l *serverLog) Write(p []byte) (int, error) {
	l.partial = append(l.partial, p...)
	whole := bytes.LastIndexByte(l.partial, '\n') + 1
	for line := range strings.Lines(string(l.partial[:whole])) {
		l.last = append(l.last[max(len(l.last)-keptLogLines+1, 0):], line)
		if m := listeningLine.FindStringSubmatch(line); m != nil && len(l.listening) == 0 {
			l.listening <- server{api: "http://" + m[1], ops: "http://" + m[2]}
		}
		if m := warningLine.FindStringSubmatch(line); m != nil && l.warnings < maxLogWarnings {
			l.warnings++
			l.logger.Warn("it warns", "of", m[1])
		}
	}
	l.partial = l.partial[whole:]
	return len(p), nil
}
