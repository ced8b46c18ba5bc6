package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/cpu"
)

const stopTimeout = 30 * time.Second

// Usage is what a process has used.
type Usage struct {
	CPU          time.Duration // user and system
	RSSBytes     int64
	PeakRSSBytes int64
}

type process struct {
	cmd      *exec.Cmd
	stopping atomic.Bool
	exited   chan struct{}
}

// startProcess calls died if the process ends without having been told to. It runs on our own cores if on is nil.
func startProcess(cmd *exec.Cmd, on *cpu.Set, died func(*os.ProcessState)) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	cmd.SysProcAttr = childAttributes()
	started := make(chan error)
	go func() {
		// The kernel takes the end of this thread for the death of the parent.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := on.Inherit(cmd.Start)
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // ProcessState tells the same
		if !p.stopping.Load() {
			died(cmd.ProcessState)
		}
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	return p, nil
}

// stop signals the process and waits for it. After stopTimeout it is killed.
func (p *process) stop(signal os.Signal) {
	p.stopping.Store(true)
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	defer time.AfterFunc(stopTimeout, func() { _ = p.cmd.Process.Kill() }).Stop()
	<-p.exited
}

// poll calls try at each interval until it succeeds. If ctx ends first, poll returns the cause and try's last error.
func poll(ctx context.Context, interval time.Duration, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if stream.Sleep(ctx, interval) != nil {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}
