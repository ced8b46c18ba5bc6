package rig

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/loadtest/traffic"
)

// Remote names a deployment to test, in place of processes of the rig's own. Its fields are flags.
type Remote struct {
	Target      string   `placeholder:"URL" help:"The API of a deployed Hooklane. The run makes tenants there, and deletes them afterwards."`
	AdminKey    string   `env:"HOOKLANE_LOAD_ADMIN_KEY" placeholder:"KEY" help:"Its admin key."`
	TopicPrefix string   `default:"hooklane." help:"Its topics' prefix, if events are to go straight to --brokers."`
	NodeOps     []string `placeholder:"URL" help:"Its nodes' ops ports, for their CPU, memory and backlog."`
	Farm        []string `placeholder:"HOST:PORT" help:"Where hooklane-load farm is controlled, on machines that the nodes can reach."`
	FarmToken   string   `env:"HOOKLANE_LOAD_FARM_TOKEN" placeholder:"TEXT" help:"The farms' token."`
}

// Check says what is missing.
func (r *Remote) Check() error {
	switch {
	case r.Target == "" && len(r.Farm)+len(r.NodeOps) > 0:
		return errors.New("--farm and --node-ops need --target")
	case r.Target != "" && (r.AdminKey == "" || len(r.Farm) == 0):
		return errors.New("--target needs --admin-key and --farm")
	}
	return nil
}

func (r *Rig) joinTarget(ctx context.Context) (err error) {
	c := &r.config
	r.adminKey, r.Tenants = strings.TrimSpace(c.AdminKey), traffic.Tenants("load_"+runName()+"_")
	r.api.Store(&server{addresses: addresses{api: strings.TrimRight(c.Target, "/")}})
	for _, ops := range c.NodeOps {
		s := &server{addresses: addresses{ops: strings.TrimRight(ops, "/")}}
		r.Nodes = append(r.Nodes, &Node{Name: ops, rig: r, server: s})
	}
	if len(c.Brokers) > 0 {
		if r.cluster, err = openCluster(ctx, c.Brokers, c.TopicPrefix); err != nil {
			return err
		}
		r.onClose(r.cluster.stream.Close) // and its topics stay
	}
	c.Logger.Info("making tenants on the target", "prefix", r.Tenants)
	r.onClose(r.deleteTenants)
	return nil
}

func (r *Rig) deleteTenants() error {
	r.config.Logger.Info("deleting the run's tenants", "count", len(r.tenants))
	const maxFailuresInARow = 8 // then the API is down, and the rest are not tried
	var calls errgroup.Group
	var failures atomic.Int32
	calls.SetLimit(maxCalls / 4)
	for _, tenant := range r.tenants {
		calls.Go(func() (err error) {
			for try := 0; try < 4 && failures.Load() < maxFailuresInARow; try++ {
				time.Sleep(time.Duration(try) * time.Second)
				_, err = r.callAPI(context.Background(), http.MethodDelete, "/v1/tenants/"+tenant, nil)
				if err == nil || errors.Is(err, traffic.ErrRefused) {
					break
				}
			}
			if err != nil {
				failures.Add(1)
			} else if failures.Load() < maxFailuresInARow {
				failures.Store(0)
			}
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return fmt.Errorf("some tenants that start with %s are left: %w", r.Tenants, err)
	}
	return nil
}
