package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/task"
	"hooklane/loadtest/conventional"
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
		if task.Sleep(ctx, interval) != nil {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

// Program is a process that is measured from outside. What it prints is discarded.
type Program struct{ *process }

// StartProgram returns once the program listens at address.
func StartProgram(ctx context.Context, argv []string, address string) (*Program, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	p, err := startProgram(exec.Command(argv[0], argv[1:]...), nil, abort)
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(startTimeout, func() { abort(fmt.Errorf("%s does not listen at %s", argv[0], address)) }).Stop()
	err = poll(ctx, 20*time.Millisecond, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func startProgram(cmd *exec.Cmd, on *cpu.Set, died func(error)) (*Program, error) {
	cmd.Env = cleanEnvironment()
	p, err := startProcess(cmd, on, func(state *os.ProcessState) {
		died(fmt.Errorf("%s ended (%v)", cmd.Args[:min(2, len(cmd.Args))], state))
	})
	return &Program{p}, err
}

// StartConventional starts the conventional sender in a node's place, on the events that are published from now on.
func (r *Rig) StartConventional(ctx context.Context, secrets map[int]model.Secret) (*Program, error) {
	from, err := r.cluster.stream.Ends(ctx, r.cluster.names.Events)
	if err != nil {
		return nil, err
	}
	c := conventional.Config{
		Brokers: r.cluster.brokers, Topic: r.cluster.names.Events, From: map[int32]int64{}, RootsPEM: r.Farms.RootsPEM(),
		Endpoints: map[string]conventional.Endpoint{},
	}
	for p, offset := range from {
		c.From[p.Index] = offset
	}
	for endpoint, secret := range secrets {
		c.Endpoints[r.Tenants.Of(endpoint)] = conventional.Endpoint{URL: r.Farms.Of(endpoint).URL(endpoint), Key: secret}
	}
	config, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(r.config.Self, "conventional")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(config), os.Stderr
	return startProgram(cmd, r.config.NodeCPUs, r.config.Abort)
}

// Usage covers the program's own process, and none that it starts.
func (p *Program) Usage() (Usage, error) { return usageOf(p.cmd.Process.Pid) }

// Kill ends the program.
func (p *Program) Kill() { p.stop(os.Kill) }

// cleanEnvironment leaves out the user's own settings, which could point a run at a real deployment.
func cleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HOOKLANE_") })
}
