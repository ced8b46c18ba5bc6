package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"hooklane/dataplane/intake"
	"hooklane/dataplane/node"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

// topicFlags say which of a platform's topics are read, and how.
type topicFlags struct {
	EventsTopic []source.Topic `fields:"" placeholder:"NAME[:raw]" help:"Your own topics to read events from, which must exist. On a raw topic the value is the whole body, and id, type, tenant and ordering_key are headers. A format and a mapping may follow, as in payments;format=avro;types=payment.*;data=$.body. Repeatable. Only nodes need it; the other roles follow them."`

	Registry registryFlags `embed:""`
}

// eventFlags say how events are read, by a node and by a rewind alike.
type eventFlags struct {
	Topics topicFlags `embed:""`

	RepeatWindow model.Duration `default:"10m" help:"An event with the tenant, id, type and data of one routed this recently is dropped, and another under that id is a dead letter. 0 routes them all."`
	RepeatEvents int            `default:"500000" help:"The most events remembered for that, at 40 bytes each. Past it the oldest are forgotten early."`
}

type sourceFlags struct {
	Events      eventFlags    `embed:""`
	EventsStart source.Choice `placeholder:"earliest|latest|TIME" help:"Where to begin reading one of your own topics. Required the first time that it is read, and ignored afterwards."`
}

func (f eventFlags) check(prefix string, hasBrokers bool) error {
	if f.RepeatEvents < 0 || f.RepeatEvents > intake.MaxRepeatEvents {
		return fmt.Errorf("--repeat-events must be from 0 to %d, not %d", intake.MaxRepeatEvents, f.RepeatEvents)
	}
	return f.Topics.check(prefix, hasBrokers)
}

func (f topicFlags) check(prefix string, hasBrokers bool) error {
	n := stream.NamesFor(prefix)
	own := []string{n.Events, n.Config, n.Deliveries, n.Retries, n.Outcomes, n.Replies, n.Dead, source.StartsTopic(prefix)}
	external := f.external(prefix)
	for i, t := range external {
		switch {
		case !hasBrokers:
			return fmt.Errorf("--events-topic %s needs --brokers: nothing else can write to the topics in the data dir", t.Name)
		case slices.Contains(own, t.Name):
			return fmt.Errorf("--events-topic: %s is one of Hooklane's own topics, whose formats are fixed", t.Name)
		case slices.ContainsFunc(external[:i], func(other source.Topic) bool { return other.Name == t.Name }):
			return fmt.Errorf("--events-topic names %s twice", t.Name)
		case t.NeedsRegistry() && len(f.Registry.SchemaRegistry) == 0:
			return fmt.Errorf("--events-topic %s has the format %s, which needs --schema-registry", t.Name, t.Raw.Format)
		}
	}
	return f.Registry.check()
}

// external leaves out Hooklane's own events topic, which is read whether named or not.
func (f topicFlags) external(prefix string) []source.Topic {
	own := stream.NamesFor(prefix).Events
	isOwn := func(t source.Topic) bool { return t.Name == own && t.Raw == nil && t.Types == nil }
	return slices.DeleteFunc(slices.Clone(f.EventsTopic), isOwn)
}

func (f eventFlags) repeats() intake.RepeatLimits {
	return intake.RepeatLimits{Window: time.Duration(f.RepeatWindow), Events: f.RepeatEvents}
}

func (f sourceFlags) open(ctx context.Context, broker stream.Broker, prefix string, log *slog.Logger) (source.Set, error) {
	sources, err := source.Open(ctx, broker, prefix, f.Events.Topics.external(prefix), f.EventsStart)
	if _, unchosen := errors.AsType[*source.UnchosenError](err); unchosen {
		return nil, fmt.Errorf("--events-start is required, because %w: earliest sends all that it holds, "+
			"latest only what comes from now on, and a time what came from then on", err)
	} else if err != nil {
		return nil, fmt.Errorf("--events-topic: %w", err)
	}
	for name, s := range sources {
		choice, _ := s.Began()
		log.Info("reading an external topic", "topic", name, "raw", s.Raw != nil, "began_at", choice)
		if f.EventsStart != "" && f.EventsStart != choice {
			log.Warn("--events-start is ignored for a topic that has been read before; hooklane rewind goes back",
				"topic", name, "began_at", choice)
		}
	}
	return sources, nil
}

func (r *roles) intakeConfig() node.IntakeConfig {
	return node.IntakeConfig{
		Sources:     r.own.Sources.WithSchemas(r.schemas),
		Repeats:     r.flags.Source.Events.repeats(),
		RetryWindow: time.Duration(r.flags.Node.RetryWindow),
		MemoryBytes: r.memory.deferred(),
	}
}
