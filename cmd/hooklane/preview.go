package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/cmd/hooklane/internal/cli"
	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/dataplane/catalog"
	"hooklane/dataplane/intake"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/task"
)

const (
	maxPreviewed = 1000
	// previewTimeout ends the wait for a config topic that nothing fills, or for a transaction that stays open.
	previewTimeout = time.Minute
)

type eventsCommands struct {
	Preview previewCommand `cmd:"" help:"Show what a topic's latest records would become, and who would get them. Nothing is sent."`
}

type previewCommand struct {
	Topic string `arg:"" optional:"" help:"The topic's name. It may be left out if there is one --events-topic."`

	Config        string        `shares:"serve" placeholder:"FILE" help:"The YAML file that serve is given, or a draft of it."`
	Records       int           `short:"n" default:"10" help:"How many of the latest records to show, up to 1000."`
	JSON          bool          `name:"json" help:"Print a line of JSON for each record."`
	MaxEventBytes settings.Size `default:"1MiB" help:"As for serve."`

	Broker brokerFlags `embed:"" group:"Broker"`
	Topics topicFlags  `embed:"" group:"Events"`
}

// Help is kong's hook for the text above the flags.
func (*previewCommand) Help() string {
	return "It uses the mapping that it is given, so you can try one before any node has it. " +
		"It only reads: it creates no topic, and joins no group."
}

// Validate is kong's hook for what no single value's type can check.
func (c *previewCommand) Validate() error {
	switch {
	case len(c.Broker.Brokers) == 0:
		return errors.New("--brokers is required")
	case c.Records < 1 || c.Records > maxPreviewed:
		return fmt.Errorf("--records must be from 1 to %d, not %d", maxPreviewed, c.Records)
	}
	return c.Topics.check(c.Broker.TopicPrefix, true)
}

// chosen returns the topic to read, among the sources.
func (c *previewCommand) chosen(sources source.Set, own string) (string, error) {
	names := slices.Sorted(maps.Keys(sources))
	switch name := strings.TrimSpace(c.Topic); {
	case name == own || sources[name] != nil:
		return name, nil
	case name != "":
		return "", fmt.Errorf("no --events-topic says how to read %q: give one, such as --events-topic '%s;format=json'", name, name)
	case len(names) == 0:
		return own, nil
	case len(names) > 1:
		return "", fmt.Errorf("say which topic to show: %s", strings.Join(names, ", "))
	}
	return names[0], nil
}

func (c *previewCommand) Run(ctx context.Context, console *cli.Console) error {
	log := slog.New(slog.NewTextHandler(console.Err, &slog.HandlerOptions{Level: slog.LevelWarn}))
	cfg := intake.Config{
		Names: stream.NamesFor(c.Broker.TopicPrefix), Sources: source.Set{}, MaxEventBytes: int(c.MaxEventBytes),
		Metrics: metrics.NewSet(), Logger: log,
	}
	for _, t := range c.Topics.external(c.Broker.TopicPrefix) {
		cfg.Sources[t.Name] = &source.Source{Topic: t}
	}
	topic, err := c.chosen(cfg.Sources, cfg.Names.Events)
	if err != nil {
		return err
	}
	schemas, err := c.Topics.Registry.open(cfg.Metrics, nil) // a failure ends the command, with its cause
	if err != nil {
		return err
	}
	defer schemas.Close()
	broker, err := c.Broker.open(ctx, kafka.Config{KeepReplicas: true, Logger: log})
	if err != nil {
		return err
	}
	defer broker.Close()
	cfg.Stream, cfg.Sources = broker, cfg.Sources.WithSchemas(schemas)

	previews, err := c.preview(ctx, cfg, topic)
	if err != nil {
		return err
	}
	return printPreviews(console, previews, c.JSON)
}

// preview reads the endpoints from the config topic, if Hooklane has made that yet.
func (c *previewCommand) preview(ctx context.Context, cfg intake.Config, topic string) (previews []intake.Previewed, _ error) {
	cfg.Catalog = catalog.New(catalog.Config{Stream: cfg.Stream, Topic: cfg.Names.Config})
	defer cfg.Catalog.Close()
	read := func(ctx context.Context) ([]intake.Previewed, error) {
		ctx, cancel := context.WithTimeout(ctx, previewTimeout)
		defer cancel()
		return intake.Preview(ctx, cfg, topic, c.Records)
	}
	if _, err := cfg.Stream.Ends(ctx, cfg.Names.Config); errors.Is(err, stream.ErrNoTopic) {
		cfg.Logger.Warn("no endpoint is known, since Hooklane has not run with these --brokers and this --topic-prefix")
		return read(ctx)
	}
	finished := false
	err := task.RunInLayers(ctx, []task.Func{cfg.Catalog.Run}, []task.Func{func(ctx context.Context) (err error) {
		if err = syncCatalog(ctx, &cfg); err == nil {
			previews, err = read(ctx)
		}
		finished = err == nil
		return err
	}})
	if err == nil && !finished {
		err = fmt.Errorf("stopped before %s and %s were read: %w", cfg.Names.Config, topic, context.Cause(ctx))
	}
	return previews, err
}
