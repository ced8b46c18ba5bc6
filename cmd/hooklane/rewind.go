package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/dataplane/catalog"
	"hooklane/dataplane/intake"
	"hooklane/internal/model"
	"hooklane/internal/shared"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/task"
	"hooklane/internal/window"
)

// catalogTimeout bounds the wait for a config topic that nothing may ever fill.
const catalogTimeout = time.Minute

// defaultRewindWindow stands in while no node has stored its --retry-window.
const defaultRewindWindow = 3 * 24 * time.Hour

type rewindCommand struct {
	Config string  `shares:"serve" placeholder:"FILE" help:"The YAML file that serve is given."`
	To     instant `required:"" placeholder:"TIME" help:"Route again the events whose record has this timestamp or a later one."`
	Tenant *string `placeholder:"ID" help:"Route only this tenant's events."`
	DryRun bool    `help:"Count what would be sent, and send nothing."`

	MaxEventBytes settings.Size   `default:"1MiB" help:"As for serve."`
	RetryWindow   *model.Duration `placeholder:"DURATION" help:"How long from now the new deliveries may be retried. By default, as long as on the nodes."`

	Broker brokerFlags `embed:"" group:"Broker"`
	Events eventFlags  `embed:"" group:"Events"`
}

type instant struct{ at time.Time }

func (i *instant) UnmarshalText(text []byte) (err error) {
	if i.at, err = model.ParseInstant(string(text)); err != nil {
		return fmt.Errorf("%q %w", text, err)
	}
	return nil
}

// Help is kong's hook for the text above the flags.
func (*rewindCommand) Help() string {
	return "Events get the ids and bodies that they had, and go to the endpoints that subscribe now. Nodes keep running. " +
		"Give it the file and the variables that serve has."
}

// Validate is kong's hook for what no single value's type can check.
func (c *rewindCommand) Validate() error {
	switch {
	case len(c.Broker.Brokers) == 0:
		return errors.New("--brokers is required: without brokers, an event is deleted from the data dir once it is routed")
	case c.To.at.After(time.Now()):
		return fmt.Errorf("--to must be in the past, but is %s", c.To.at.Format(time.RFC3339))
	case c.MaxEventBytes < leastEventLimit || c.MaxEventBytes > mostEventLimit:
		return fmt.Errorf("--max-event-bytes must be from %s to %s, not %d bytes",
			leastEventLimit, mostEventLimit, c.MaxEventBytes)
	case c.RetryWindow != nil && (*c.RetryWindow <= 0 || time.Duration(*c.RetryWindow) > maxWindow):
		return errors.New("--retry-window must be more than 0 and at most 6d")
	}
	if c.Tenant != nil { // an empty one, from a script's unset variable, must not mean all
		if _, err := model.ParseTenant(*c.Tenant); err != nil {
			return fmt.Errorf("--tenant %w", err)
		}
	}
	return c.Events.check(c.Broker.TopicPrefix, true)
}

func (c *rewindCommand) Run(ctx context.Context) error {
	log, prefix := slog.New(slog.NewTextHandler(os.Stderr, nil)), c.Broker.TopicPrefix
	broker, err := c.Broker.open(ctx, kafka.Config{
		KeepReplicas: true, MaxRecordBytes: int(c.MaxEventBytes) + stream.RecordOverheadBytes, Logger: log,
	})
	if err != nil {
		return err
	}
	defer broker.Close()
	cfg := intake.Config{
		Stream: broker, Names: stream.NamesFor(prefix), Repeats: c.Events.repeats(), MaxEventBytes: int(c.MaxEventBytes),
		RetryWindow: defaultRewindWindow, Metrics: metrics.NewSet(), Logger: log,
	}
	if _, err := broker.Ends(ctx, cfg.Names.Config); err != nil {
		return fmt.Errorf("%w; give the --brokers and --topic-prefix that serve has", err)
	}
	if err := c.followNodes(ctx, broker, &cfg); err != nil {
		return err
	}
	schemas, err := c.Events.Topics.Registry.open(cfg.Metrics, nil) // a failure ends the rewind, with its cause
	if err != nil {
		return err
	}
	defer schemas.Close()
	cfg.Sources = cfg.Sources.WithSchemas(schemas)
	cfg.Window = window.New(window.Config{Stream: broker, Replies: cfg.Names.Replies, Metrics: cfg.Metrics, Logger: log})
	cfg.Catalog = catalog.New(catalog.Config{Stream: broker, Topic: cfg.Names.Config})
	defer cfg.Catalog.Close()
	finished := false
	err = task.RunInLayers(ctx, []task.Func{cfg.Catalog.Run, cfg.Window.Run}, []task.Func{func(ctx context.Context) error {
		err := c.rewind(ctx, broker, cfg)
		finished = err == nil
		return err
	}})
	if err == nil && !finished {
		return errors.New("the rewind was interrupted; running it again repeats what it has sent")
	}
	return err
}

// followNodes gives cfg what the nodes have stored. Topics that are named are the only external topics
// to read, and must be defined as on the nodes, or records that those exclude could be sent.
func (c *rewindCommand) followNodes(ctx context.Context, broker stream.Broker, cfg *intake.Config) error {
	prefix := c.Broker.TopicPrefix
	board, err := shared.Open(ctx, shared.Config{Broker: broker, Prefix: prefix, Logger: cfg.Logger})
	if err != nil {
		return err
	}
	defer board.Close()
	if nodes := board.Nodes(); nodes != nil {
		if err := checkEventLimitOf(nodes, cfg.MaxEventBytes); err != nil {
			return err
		}
		cfg.Sources, cfg.RetryWindow = nodes.Sources, nodes.RetryWindow
	}
	if c.RetryWindow != nil {
		cfg.RetryWindow = time.Duration(*c.RetryWindow)
	}
	if len(c.Events.Topics.EventsTopic) == 0 {
		return nil
	}
	named := c.Events.Topics.external(prefix)
	for _, t := range named {
		if read := cfg.Sources[t.Name]; read != nil && read.String() != t.String() {
			return fmt.Errorf("--events-topic is %s here, but %s on the nodes: leave it out, "+
				"or restart a node with the new one first", &t, read)
		}
	}
	if cfg.Sources, err = source.Open(ctx, broker, prefix, named, ""); err != nil {
		return fmt.Errorf("--events-topic: %w", err)
	}
	return nil
}

// syncCatalog waits for as long as the reading gets on, since a large topic takes minutes.
func syncCatalog(ctx context.Context, cfg *intake.Config) error {
	for {
		before := cfg.Catalog.Read()
		syncing, cancel := context.WithTimeout(ctx, catalogTimeout)
		err := cfg.Catalog.Sync(syncing)
		cancel()
		switch {
		case !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil:
			return err
		case cfg.Catalog.Read() == before:
			return fmt.Errorf("topic %s is not complete; an api process must fill it first", cfg.Names.Config)
		}
		cfg.Logger.Info("reading the endpoints", "records", cfg.Catalog.Read())
	}
}

func (c *rewindCommand) rewind(ctx context.Context, broker stream.Broker, cfg intake.Config) error {
	if err := syncCatalog(ctx, &cfg); err != nil {
		return err
	}
	rewind := intake.Rewind{Broker: broker, To: c.To.at, DryRun: c.DryRun, Progress: func(t intake.RewindStats) {
		cfg.Logger.Info("rewinding", "records", t.Passed, "of", t.Total, "deliveries", t.Deliveries)
	}}
	if c.Tenant != nil {
		rewind.Tenant = *c.Tenant
		if _, endpoints := cfg.Catalog.Tenant(rewind.Tenant); len(endpoints) == 0 {
			return fmt.Errorf("--tenant: %s has no endpoints", rewind.Tenant)
		}
	}
	t, err := rewind.Run(ctx, cfg)
	if err != nil {
		cfg.Logger.Warn("stopped part of the way", "records", t.Passed, "of", t.Total, "deliveries", t.Deliveries)
		return err
	}
	verdict := "rewound to %s"
	if c.DryRun {
		verdict = "dry run to %s; nothing was sent"
	}
	const summary = `
records     %d
events      %d routed, %d unmatched, %d early, %d repeated, %d unusable
deliveries  %d
left out    %d excluded by types, %d of deleted tenants
`
	_, err = fmt.Printf(verdict+summary, c.To.at.Format(time.RFC3339Nano),
		t.Passed, t.Routed, t.Unmatched, t.Early, t.Repeated, t.Unusable, t.Deliveries, t.Excluded, t.Erased)
	return err
}
