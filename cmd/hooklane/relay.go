package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/cmd/hooklane/internal/settings"
	"hooklane/controlplane/relay"
	"hooklane/deploy/outbox"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/task"
)

const (
	maxBatchRows = 10_000
	leastLease   = 100 * time.Millisecond
)

type relayCommand struct {
	Config    string      `placeholder:"FILE" help:"A YAML file whose keys are these flags' names."`
	Database  string      `placeholder:"URL" help:"The platform's PostgreSQL, as postgres://USER:PASSWORD@HOST/NAME. Give it as a variable: other users of a machine can read a command line."`
	Table     relay.Table `default:"hooklane_outbox" help:"The outbox table, as NAME or SCHEMA.NAME."`
	PrintDDL  bool        `name:"print-ddl" help:"Print the SQL that creates the table, and exit."`
	WholeBody bool        `help:"Send a row's payload as the webhook's whole body, as Debezium does. By default it is the body's data."`

	BatchRows     int            `default:"1000" help:"The most rows that are published at once, and so repeated after a crash."`
	PollInterval  model.Duration `default:"100ms" help:"The longest pause between two looks at an empty table."`
	Lease         model.Duration `default:"5s" help:"How long other relays wait for one that has gone silent."`
	MaxEventBytes settings.Size  `default:"1MiB" help:"Larger events stay in the table, marked as refused. The same as for serve."`

	OpsListen settings.Address `default:"127.0.0.1:8081" help:"Where /metrics, /health, /ready and pprof listen. They ask for no credentials."`
	Log       logFlags         `embed:""`

	Broker     brokerFlags `embed:"" group:"Broker"`
	Partitions int32       `default:"64" group:"Broker" help:"Of the events topic, if the relay has to create it."`
}

// Validate is kong's hook for what no single value's type can check.
func (c *relayCommand) Validate() error {
	switch {
	case c.PrintDDL:
		return nil
	case c.Database == "":
		return errors.New("--database is required: the PostgreSQL that holds the outbox table")
	case len(c.Broker.Brokers) == 0:
		return errors.New("--brokers is required: the relay and serve meet only on a broker")
	case c.BatchRows < 1 || c.BatchRows > maxBatchRows:
		return fmt.Errorf("--batch-rows must be from 1 to %d, not %d", maxBatchRows, c.BatchRows)
	case time.Duration(c.PollInterval) < time.Millisecond:
		return errors.New("--poll-interval must be at least 1ms")
	case time.Duration(c.Lease) < leastLease:
		return fmt.Errorf("--lease must be at least %v", leastLease)
	case c.MaxEventBytes < leastEventLimit || c.MaxEventBytes > mostEventLimit:
		return fmt.Errorf("--max-event-bytes must be from %s to %s, not %d bytes", leastEventLimit, mostEventLimit,
			c.MaxEventBytes)
	case c.Partitions < 1 || c.Partitions > maxPartitions:
		return fmt.Errorf("--partitions must be from 1 to %d, not %d", maxPartitions, c.Partitions)
	}
	return c.Broker.check()
}

func (c *relayCommand) Run(ctx context.Context) error {
	if c.PrintDDL {
		_, err := fmt.Print(c.Table.DDL(outbox.Schema))
		return err
	}
	ops, err := net.Listen("tcp", string(c.OpsListen))
	if err != nil {
		return fmt.Errorf("--ops-listen: %w", err)
	}
	defer ops.Close()
	p := &relayProcess{flags: c, log: c.Log.logger(), metrics: newMetrics()}
	p.log.Info("starting", "version", version(), "ops", ops.Addr().String())
	serveOps := func(ctx context.Context) error { return serveHTTP(ctx, ops, opsHandler(p.metrics, p.ready), p.log) }
	return task.RunInLayers(ctx, []task.Func{serveOps}, []task.Func{p.run})
}

// relayProcess is one run of relay.
type relayProcess struct {
	flags   *relayCommand
	log     *slog.Logger
	metrics *metrics.Set
	relay   atomic.Pointer[relay.Relay] // nil while starting
}

func (p *relayProcess) run(ctx context.Context) error {
	f := p.flags
	names := stream.NamesFor(f.Broker.TopicPrefix)
	topics := names.Topics(f.Partitions, int(f.MaxEventBytes))
	events := topics[slices.IndexFunc(topics, func(t stream.Topic) bool { return t.Name == names.Events })]
	brokers, err := f.Broker.open(ctx, kafka.Config{
		Wait: true, KeepReplicas: true, MaxRecordBytes: events.MaxRecordBytes, Metrics: p.metrics, Logger: p.log,
	})
	if err != nil {
		return err
	}
	defer brokers.Close()
	r, err := relay.New(ctx, relay.Config{
		Database: f.Database, Table: f.Table, Stream: brokers, Topic: events.Name,
		WholeBody: f.WholeBody, MaxEventBytes: int(f.MaxEventBytes), BatchRows: f.BatchRows,
		PollInterval: time.Duration(f.PollInterval), Lease: time.Duration(f.Lease), Metrics: p.metrics, Logger: p.log,
	})
	if err != nil {
		return fmt.Errorf("--database %w", err)
	}
	defer r.Close()
	if err := brokers.Ensure(ctx, events); err != nil {
		return err
	}
	p.relay.Store(r)
	return r.Run(ctx)
}

func (p *relayProcess) ready(ctx context.Context) error {
	r := p.relay.Load()
	if r == nil {
		return errors.New("starting: waiting for the brokers")
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return r.Ready(ctx)
}
