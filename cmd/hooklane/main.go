// Command hooklane delivers events as signed webhooks.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"hooklane/cmd/hooklane/internal/cli"
	"hooklane/cmd/hooklane/internal/settings"
)

//go:generate go test . -run ^TestTheReferenceIsGeneratedFromTheCode$ -update-reference

type commands struct {
	Serve         serveCommand      `cmd:"" help:"Run Hooklane."`
	Listen        listenCommand     `cmd:"" help:"Receive webhooks on this machine, verify them and print them."`
	Endpoints     cli.Endpoints     `cmd:"" help:"List, change, test, import and export endpoints."`
	Apply         cli.Apply         `cmd:"" help:"Make event types, tenants and endpoints as a YAML file has them."`
	Import        cli.Import        `cmd:"" help:"Copy the settings of another sender."`
	Send          cli.Send          `cmd:"" help:"Publish an event."`
	Broadcast     cli.Broadcast     `cmd:"" help:"Publish an event for every tenant."`
	Broadcasts    cli.Broadcasts    `cmd:"" help:"List broadcasts, and stop one."`
	Tail          cli.Tail          `cmd:"" help:"Print attempts as they come."`
	Find          cli.Find          `cmd:"" help:"Find an event among all tenants."`
	Replay        cli.Replay        `cmd:"" help:"Send a window of events again."`
	Replays       cli.Replays       `cmd:"" help:"List replays, and stop one."`
	Cancel        cli.Cancel        `cmd:"" help:"Keep events from being sent, as after a bad deploy."`
	Cancellations cli.Cancellations `cmd:"" help:"List cancellations, and undo one."`
	Erase         cli.Erase         `cmd:"" help:"Erase an event's payload, for good."`
	Cluster       cli.Cluster       `cmd:"" help:"See how the nodes are doing."`
	Partitions    cli.Partitions    `cmd:"" help:"Add partitions, and move endpoints between them."`
	Dead          cli.Dead          `cmd:"" help:"Look at dead letters, and resend or dismiss them."`
	Keys          cli.Keys          `cmd:"" help:"Make, list and revoke operator keys."`
	Sessions      cli.Sessions      `cmd:"" help:"End portal sessions."`
	Proxy         proxyCommand      `cmd:"" help:"Run the guard as a forward proxy."`
	Relay         relayCommand      `cmd:"" help:"Publish a PostgreSQL outbox table to the events topic."`
	Events        eventsCommands    `cmd:"" help:"Look at the events on a topic."`
	Rewind        rewindCommand     `cmd:"" help:"Route the events since a time again."`
	Config        configCommands    `cmd:"" help:"Look after the config topic."`
	History       historyCommands   `cmd:"" help:"Look after the history."`
	Completion    cli.Completion    `cmd:"" help:"Print a script that lets a shell complete commands and flags."`
	Complete      cli.Complete      `cmd:"" hidden:""`
	Version       versionCommand    `cmd:"" help:"Print the version."`
}

// BeforeResolve is kong's hook for filling in flags from elsewhere.
func (*commands) BeforeResolve(ctx *kong.Context) error { return settings.Attach(ctx, os.Getenv) }

func newParser(c *commands) *kong.Kong {
	return kong.Must(c,
		kong.Name("hooklane"),
		kong.Description("Hooklane delivers events as signed webhooks. To see it work, run: hooklane serve --demo"),
		kong.ConfigureHelp(kong.HelpOptions{NoExpandSubcommands: true, Compact: true}),
		settings.Tidy(),
	)
}

func main() {
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "--version" { // not a flag, or a stray HOOKLANE_VERSION would set it
		args[0] = "version"
	}
	parser := newParser(new(commands))
	command, err := parser.Parse(args)
	parser.FatalIfErrorf(err)
	command.BindTo(untilSignal(), (*context.Context)(nil))
	parser.FatalIfErrorf(command.Run(&cli.Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The
// second ends the process, which is safe: what is unsettled is sent again.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		os.Exit(128 + int((<-signals).(syscall.Signal)))
	}()
	return ctx
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("hooklane %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// version returns what the go command stamped: a tag, or a commit's pseudo-version.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "dev"
}
