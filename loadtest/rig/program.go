package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"hooklane/internal/model"
	"hooklane/loadtest/conventional"
	"hooklane/loadtest/cpu"
)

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
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return p, conn.Close()
		}
	}
	p.Kill()
	return nil, context.Cause(ctx)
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
