package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Program is a process that is measured from outside. What it prints is discarded.
type Program struct{ *process }

// StartProgram returns once the program listens at address.
func StartProgram(ctx context.Context, argv []string, address string) (*Program, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = cleanEnvironment()
	p, err := startProcess(cmd, func(state *os.ProcessState) { abort(fmt.Errorf("%s ended (%v)", argv[0], state)) })
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(startTimeout, func() { abort(fmt.Errorf("%s does not listen at %s", argv[0], address)) }).Stop()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return &Program{p}, conn.Close()
		}
	}
	p.stop(os.Kill)
	return nil, context.Cause(ctx)
}

// Usage covers the program's own process, and none that it starts.
func (p *Program) Usage() (Usage, error) { return usageOf(p.cmd.Process.Pid) }

// Kill ends the program.
func (p *Program) Kill() { p.stop(os.Kill) }

// cleanEnvironment leaves out the user's own settings, which could point a run at a real deployment.
func cleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HOOKLANE_") })
}
