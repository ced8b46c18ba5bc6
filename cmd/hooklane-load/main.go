// Command hooklane-load runs load tests against real hooklane processes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"hooklane/loadtest/farm"
	"hooklane/loadtest/scenario"
)

type cli struct {
	Run   runCommand   `cmd:"" help:"Run a scenario, and exit non-zero if it fails a check."`
	Proxy proxyCommand `cmd:"" help:"Measure what hooklane proxy costs, beside other proxies."`
	Farm  farmCommand  `cmd:"" hidden:"" help:"Play the receivers of a run."`
}

type runCommand struct {
	JSON    bool             `help:"Print the report as one JSON object."`
	Options scenario.Options `embed:""`

	Steady    scenario.Steady    `cmd:"" help:"Warm connections and instant answers: what a delivery costs at best."`
	Isolation scenario.Isolation `cmd:"" help:"Receivers hang; the others must not notice."`
	Noisy     scenario.Noisy     `cmd:"" help:"A tenant offers five times what its endpoint takes; the others must not notice."`
	Hostile   scenario.Hostile   `cmd:"" help:"Receivers flood, drip, never read or stall; the others must not notice, and nothing may leak."`
	Outage    scenario.Outage    `cmd:"" help:"An endpoint is down while a backlog builds, and then recovers."`
	Storm     scenario.Storm     `cmd:"" help:"Many endpoints fail at once; their retries must come back spread out."`
	Hot       scenario.Hot       `cmd:"" help:"One slow endpoint must quickly reach a high rate."`
	Ordered   scenario.Ordered   `cmd:"" help:"Events must keep their order by key, through failures and a crash."`
	Chaos     scenario.Chaos     `cmd:"" help:"Nodes, disks, the broker and the database fail; nothing may be lost."`
	Rolling   scenario.Rolling   `cmd:"" help:"Three nodes restart in turn, then one is killed; pauses must be short and duplicates few."`
	Takeover  scenario.Takeover  `cmd:"" help:"An empty node takes over a large backlog; fresh deliveries must not wait for it."`
}

// Run runs for whichever scenario was chosen below it.
func (c *runCommand) Run(ctx context.Context, parsed *kong.Context, log *slog.Logger) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.Options.FarmCommand = []string{self, "farm"}
	c.Options.Logger = log
	report, err := scenario.Run(ctx, parsed.Selected().Target.Addr().Interface().(scenario.Scenario), c.Options)
	if err != nil {
		return err
	}
	if c.JSON {
		err = json.NewEncoder(os.Stdout).Encode(report)
	} else {
		err = report.WriteTable(os.Stdout)
	}
	return errors.Join(err, report.Err())
}

type farmCommand struct{}

func (farmCommand) Run() error { return farm.Serve(os.Stdin, os.Stdout) }

func main() {
	parsed := kong.Parse(new(cli), kong.Name("hooklane-load"), kong.Description("Load tests for Hooklane."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	parsed.BindTo(ctx, (*context.Context)(nil))
	parsed.FatalIfErrorf(parsed.Run(slog.New(slog.NewTextHandler(os.Stderr, nil))))
}
