package rig

import (
	"errors"
	"os/exec"

	"hooklane/loadtest/cpu"
)

// Move keeps this process and the receivers to some cores, and with them the nodes that are started from now on.
func (r *Rig) Move(on *cpu.Set) error {
	err := on.Enter()
	for _, pid := range r.farmPIDs {
		err = errors.Join(err, on.Move(pid))
	}
	return err
}

// StartRival starts a process that takes all that it can get of the nodes' cores.
func (r *Rig) StartRival() (*Program, error) {
	return startProgram(exec.Command("sh", "-c", "while :; do :; done"), r.config.NodeCPUs, r.config.Abort)
}
