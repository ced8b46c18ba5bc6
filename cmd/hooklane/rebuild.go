package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kong"

	"hooklane/controlplane/registry"
	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
)

type configCommands struct {
	Rebuild rebuildCommand `cmd:"" help:"Make the config topic if it is missing, and fill it from the database."`
}

type rebuildCommand struct {
	Config    string `shares:"serve" placeholder:"FILE" help:"The YAML file that serve is given."`
	Database  string `placeholder:"URL" help:"As for serve."`
	DataDir   string `default:"./hooklane-data" help:"Without --database, the API's data dir. The API may be running."`
	MasterKey string `placeholder:"KEY" help:"As for serve."`

	Wrap              wrapFlags   `embed:"" group:"Wrapped master key"`
	Broker            brokerFlags `embed:"" group:"Broker"`
	ReplicationFactor int         `default:"0" group:"Broker" help:"As for serve."`
}

// Help is kong's hook for the text above the flags.
func (*rebuildCommand) Help() string {
	return "Nodes route nothing from a new topic until this has finished. It can be repeated, and the API may go on running. " +
		"Give it the file and the variables that the API has."
}

// Validate is kong's hook for what no single value's type can check.
func (c *rebuildCommand) Validate() error {
	switch {
	case len(c.Broker.Brokers) == 0:
		return errors.New("--brokers is required: without brokers, serve fills its own topic when it starts")
	case c.ReplicationFactor < 0 || c.ReplicationFactor > maxReplicationFactor:
		return fmt.Errorf("--replication-factor must be from 0 to %d, not %d", maxReplicationFactor, c.ReplicationFactor)
	case c.Database == "":
		return nil
	case c.MasterKey == "":
		return errors.New("--master-key is required with --database")
	}
	if err := registry.CheckURL(c.Database); err != nil {
		return fmt.Errorf("--database %w", err)
	}
	return nil
}

func (c *rebuildCommand) Run(ctx context.Context) (err error) {
	cfg, err := c.source(ctx)
	if err != nil {
		return err
	}
	brokers, err := c.Broker.open(ctx, kafka.Config{Replicas: c.ReplicationFactor, KeepReplicas: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, brokers.Close()) }()
	cfg.Stream, cfg.Broker, cfg.Names = brokers, brokers, stream.NamesFor(c.Broker.TopicPrefix)

	// The topic is asked, and not a flag, so that a mistake cannot get into the marker.
	deliveries, err := brokers.Ends(ctx, cfg.Names.Deliveries)
	if err != nil {
		return fmt.Errorf("%w: check --topic-prefix; if every topic is new, start a node first, which makes them", err)
	}
	cfg.Partitions = int32(len(deliveries))
	config := slices.DeleteFunc(cfg.Names.Topics(cfg.Partitions, 0), func(t stream.Topic) bool {
		return t.Name != cfg.Names.Config
	})
	if err := brokers.Ensure(ctx, config...); err != nil {
		return err
	}
	objects, err := registry.Rebuild(ctx, cfg)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("topic %s is complete; objects written: %d\n", cfg.Names.Config, objects)
	return err
}

// source names the database and its key, and creates neither.
func (c *rebuildCommand) source(ctx context.Context) (cfg registry.Config, err error) {
	dir, key := kong.ExpandPath(c.DataDir), c.MasterKey
	cfg.URL = c.Database
	if cfg.URL == "" {
		cfg.Path = filepath.Join(dir, databaseFile)
		if _, err := os.Stat(cfg.Path); err != nil {
			return cfg, fmt.Errorf("give --database, or the API's --data-dir: %w", err)
		}
	}
	if key == "" {
		generated, err := os.ReadFile(filepath.Join(dir, masterKeyFile))
		if err != nil {
			return cfg, fmt.Errorf("give --master-key: %w", err)
		}
		key = string(generated)
	}
	cfg.Sealer, err = c.Wrap.sealer(ctx, "--master-key", key)
	return cfg, err
}
