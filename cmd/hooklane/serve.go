package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"

	"github.com/VictoriaMetrics/metrics"
	"github.com/alecthomas/kong"

	"hooklane/cmd/hooklane/internal/datadir"
	"hooklane/cmd/hooklane/internal/demo"
	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/internal/connlimit"
	"hooklane/internal/task"
)

// process is one run of serve.
type process struct {
	flags   *serveCommand
	log     *slog.Logger
	metrics *metrics.Set
	dir     *datadir.Dir // nil in a stateless process

	memory      memoryBudget
	collector   collector
	descriptors descriptors

	api, ops net.Listener // api is nil without its role
	// ready is nil while starting.
	ready atomic.Pointer[func(context.Context) error]
}

// Run claims the data dir and the ports, which fails at once if it fails, and
// only then starts on what may have to wait for a broker.
func (c *serveCommand) Run(ctx context.Context) (err error) {
	if c.Demo {
		if c.DataDir, err = os.MkdirTemp("", "hooklane-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(c.DataDir)
		c.Egress.AllowHTTP = true
		for _, loopback := range []string{"127.0.0.1/32", "::1/128"} { // "localhost" names both
			c.Egress.AllowCIDR = append(c.Egress.AllowCIDR, settings.Network{Prefix: netip.MustParsePrefix(loopback)})
		}
	}
	p := &process{flags: c, log: c.Log.logger(), metrics: newMetrics()}
	// net/http's HTTP/2 client writes to the standard logger, as often as a tenant's server makes it.
	slog.SetDefault(p.log)
	slog.SetLogLoggerLevel(slog.LevelDebug)

	files, err := openFileLimit()
	if err != nil {
		return err
	}
	p.descriptors = divideDescriptors(files, c.runs(roleAPI), c.runs(roleNode), c.Egress.MaxConnections)
	p.memory = newMemoryBudget(c.Memory)
	p.memory.limitHeap()
	heapGrowth := usualGrowth
	if c.runs(roleRecorder) && !c.runs(roleNode) {
		heapGrowth = recorderGrowth(p.memory)
	}
	defer p.collector.pace(ctx, heapGrowth)()

	if !c.stateless() {
		if p.dir, err = datadir.Open(kong.ExpandPath(c.DataDir)); err != nil {
			return fmt.Errorf("--data-dir: %w", err)
		}
		defer p.dir.Close()
	}
	if c.runs(roleAPI) {
		if p.api, err = p.listenForAPI(); err != nil {
			return err
		}
		defer p.api.Close()
	}
	if p.ops, err = net.Listen("tcp", string(c.OpsListen)); err != nil {
		return fmt.Errorf("--ops-listen: %w", err)
	}
	p.ops = connlimit.Listen(p.ops, opsConnections, p.metrics, "ops")
	return task.RunInLayers(ctx, []task.Func{p.serveOps}, []task.Func{p.serveRoles})
}

func (p *process) serveOps(ctx context.Context) error {
	return serveHTTP(ctx, p.ops, opsHandler(p.metrics, func(ctx context.Context) error {
		if ready := p.ready.Load(); ready != nil {
			return (*ready)(ctx)
		}
		return errors.New("starting: opening the data dir and the topics")
	}), p.log)
}

func (p *process) serveRoles(ctx context.Context) (err error) {
	dataDir := "none"
	if p.dir != nil {
		dataDir = p.dir.Path("")
	}
	p.log.Info("starting", "version", version(), "roles", strings.Join(p.flags.Roles, ","),
		"data_dir", dataDir, "ops", p.ops.Addr().String())
	r := &roles{process: p}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	ready := func(probe context.Context) error {
		if ctx.Err() != nil {
			return errors.New("stopping")
		}
		return r.check(probe)
	}
	p.ready.Store(&ready)

	front := []task.Func{p.announce}
	if p.flags.Demo {
		front = append(front, func(ctx context.Context) error { return p.runDemo(ctx, r.adminKey) })
	}
	// Requests in hand need the workers: a ping goes through the node.
	return task.RunInLayers(ctx, r.workers, r.servers, front)
}

// announce logs the start and the end of taking work.
func (p *process) announce(ctx context.Context) error {
	log := p.log
	if p.api != nil {
		log = log.With("api", p.api.Addr().String())
	}
	log.Info("listening", "ops", p.ops.Addr().String())
	<-ctx.Done()
	p.log.Info("stopping; a second signal exits at once")
	return nil
}

func (p *process) runDemo(ctx context.Context, adminKey string) error {
	shown := adminKey
	if p.flags.AdminKey != "" { // the user's own may outlive the demo
		shown = "$HOOKLANE_ADMIN_KEY"
	}
	return demo.Run(ctx, demo.Config{
		API: "http://" + p.api.Addr().String(), Ops: "http://" + p.ops.Addr().String(),
		AdminKey: adminKey, ShownKey: shown, DataDir: p.dir.Path(""), Out: os.Stdout,
	})
}
