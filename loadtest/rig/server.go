package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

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
func (r *Rig) serve(ctx context.Context, name string, args []string) (_ *server, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("%s was not ready in %v", name, startTimeout))
	defer cancel()
	s := &server{name: name, log: &serverLog{logger: r.config.Logger.With("from", name), listening: make(chan addresses, 1)}}
	if r.config.LogDir != "" {
		s.log.path = filepath.Join(r.config.LogDir, name+".log")
	}
	cmd := exec.Command(r.binary, append([]string{"serve"}, args...)...)
	if files := r.config.OpenFiles; files > 0 {
		cmd = exec.Command("sh", append([]string{"-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(files)}, cmd.Args...)...)
	}
	cmd.Stdout, cmd.Stderr = s.log, s.log
	cmd.Env = append(cleanEnvironment(), "HOOKLANE_ADMIN_KEY="+r.adminKey, "HOOKLANE_MASTER_KEY="+r.masterKey)
	if name == apiName || r.cluster == nil {
		cmd.Env = append(cmd.Env, "HOOKLANE_DATABASE="+r.database) // it may hold a password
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
