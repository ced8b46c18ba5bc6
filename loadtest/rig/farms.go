package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"hooklane/loadtest/farm"
)

func (r *Rig) openFarms(ctx context.Context) error {
	for _, address := range r.config.Farm {
		client, conn, err := farm.Dial(ctx, address, r.config.FarmToken, r.config.Observe)
		if conn != nil {
			r.onClose(conn.Close)
		}
		if err != nil {
			return fmt.Errorf("--farm %s: %w", address, err)
		}
		r.Farms = append(r.Farms, client)
	}
	for len(r.config.Farm) == 0 && len(r.Farms) < max(r.config.Farms, 1) {
		if err := r.startFarm(); err != nil {
			return err
		}
	}
	for _, client := range r.Farms {
		if err := client.SetUp(r.config.Setup); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rig) startFarm() error {
	cmd := exec.Command(r.config.Self, "receivers")
	if network := r.config.Network; network != nil {
		cmd.Args = append(cmd.Args, "--address="+network.Sites[0].Address.String())
	}
	cmd.Stderr = os.Stderr
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	reports, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	p, err := startProgram(cmd, nil, r.config.Abort)
	if err != nil {
		return err
	}
	r.onClose(func() error { p.Kill(); return nil })
	r.farmPIDs = append(r.farmPIDs, cmd.Process.Pid)
	client, err := farm.Connect(reports, orders, r.config.Observe)
	r.Farms = append(r.Farms, client)
	return err
}
