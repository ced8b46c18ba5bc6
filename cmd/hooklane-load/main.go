// Command hooklane-load runs load tests against real hooklane processes.
package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"hooklane/loadtest/scenario"
)

type cli struct {
	Run      runCommand      `cmd:"" help:"Run a scenario, and exit non-zero if it fails a check."`
	Proxy    proxyCommand    `cmd:"" help:"Measure what hooklane proxy costs, beside other proxies."`
	Plan     planCommand     `cmd:"" help:"Size a fleet for a workload, from measured runs."`
	Workload workloadCommand `cmd:"" help:"Print the default workload, to copy and change."`
	Farm     farmCommand     `cmd:"" help:"Play the receivers for runs against a deployed cluster."`

	Receivers    receiversCommand    `cmd:"" hidden:"" help:"Play the receivers of a run on this machine."`
	Conventional conventionalCommand `cmd:"" hidden:"" help:"Play the conventional sender."`
}

type runCommand struct {
	JSON    bool             `help:"Print the report as one JSON object."`
	HTML    string           `type:"path" placeholder:"FILE" help:"Also write the report as a page with plots."`
	Options scenario.Options `embed:""`

	Steady     scenario.Steady     `cmd:"" help:"Warm connections and instant answers: what a delivery costs at best."`
	Feature    scenario.Feature    `cmd:"" help:"The same with one thing changed, such as the way to publish, the payload format or the destination."`
	Peak       scenario.Peak       `cmd:"" help:"A workload at a scale: by default the load that Hooklane is sized for."`
	Cold       scenario.Cold       `cmd:"" help:"The same on a node with no connections; its handshakes must time nothing out."`
	Overload   scenario.Overload   `cmd:"" help:"A node is offered half as much again as it can send; it must not send less."`
	Scaling    scenario.Scaling    `cmd:"" help:"A node empties a full topic on one core, and on more; each core must add its share."`
	Inflight   scenario.Inflight   `cmd:"" help:"Nodes hold many requests at once, in little memory."`
	Catalog    scenario.Catalog    `cmd:"" help:"A node has very many endpoints, of which few are busy; it must stay small, and restart quickly."`
	Lists      scenario.Lists      `cmd:"" help:"The database has very many endpoints; the API's lists, the portal and config rebuild must stay usable."`
	Isolation  scenario.Isolation  `cmd:"" help:"Receivers hang; the others must not notice."`
	Noisy      scenario.Noisy      `cmd:"" help:"A tenant offers five times what its endpoint takes; the others must not notice."`
	Neighbours scenario.Neighbours `cmd:"" help:"Tenants and strangers take all that they can, in many ways; quiet tenants must not notice."`
	Hostile    scenario.Hostile    `cmd:"" help:"Receivers flood, drip, never read or stall; the others must not notice, and nothing may leak."`
	Outage     scenario.Outage     `cmd:"" help:"An endpoint is down while a backlog builds, and then recovers."`
	Storm      scenario.Storm      `cmd:"" help:"Many endpoints fail at once; their retries must come back spread out."`
	Hot        scenario.Hot        `cmd:"" help:"One slow endpoint must quickly reach a high rate."`
	Ordered    scenario.Ordered    `cmd:"" help:"Events must keep their order by key, through failures and a crash."`
	Crash      scenario.Crash      `cmd:"" help:"A node is killed while receivers hang; the others must get few duplicates."`
	Chaos      scenario.Chaos      `cmd:"" help:"Nodes, disks, the broker and the database fail; nothing may be lost."`
	Rolling    scenario.Rolling    `cmd:"" help:"Three nodes restart in turn, then one is killed; pauses must be short and duplicates few."`
	Grow       scenario.Grow       `cmd:"" help:"Partitions are added and endpoints moved while nodes are killed; order must hold, and pauses be short."`
	Regions    scenario.Regions    `cmd:"" help:"One of two regions is cut off with its broker; the other must take over, and give back."`
	Record     scenario.Record     `cmd:"" help:"The recorder stores a backlog of events and attempts; with --faults, the history must stay exact."`
	Takeover   scenario.Takeover   `cmd:"" help:"An empty node takes over a large backlog; fresh deliveries must not wait for it."`
}

// Run runs for whichever scenario was chosen below it.
func (c *runCommand) Run(ctx context.Context, parsed *kong.Context, log *slog.Logger) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.Options.Self, c.Options.Logger = self, log
	report, err := scenario.Run(ctx, parsed.Selected().Target.Addr().Interface().(scenario.Scenario), c.Options)
	if report == nil {
		return err
	}
	err = errors.Join(err, printResult(report, c.JSON))
	if c.HTML != "" {
		var page bytes.Buffer
		err = errors.Join(err, report.WriteHTML(&page), os.WriteFile(c.HTML, page.Bytes(), 0o644))
	}
	return errors.Join(err, report.Err())
}

func main() {
	parsed := kong.Parse(new(cli), kong.Name("hooklane-load"), kong.Description("Load tests for Hooklane."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	parsed.BindTo(ctx, (*context.Context)(nil))
	parsed.FatalIfErrorf(parsed.Run(slog.New(slog.NewTextHandler(os.Stderr, nil))))
}
