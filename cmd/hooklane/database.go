package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/controlplane/registry"
)

// checkDatabase refuses generated keys beside PostgreSQL: each replica would make its own.
func (c *serveCommand) checkDatabase() error {
	if c.Database == "" {
		return nil
	}
	switch err := registry.CheckURL(c.Database); {
	case err != nil:
		return fmt.Errorf("--database %w", err)
	case c.Demo:
		return errors.New("--demo cannot be used with --database: its samples would stay there")
	case c.MasterKey == "":
		return errors.New("--master-key is required with --database, and must be the same in every process; make one with `openssl rand -base64 32`")
	case c.AdminKey == "" && c.runs(roleAPI):
		return errors.New("--admin-key is required for the api role with --database; make one with `openssl rand -hex 24`")
	}
	return nil
}

// stateless reports whether the process has no use for a data dir.
func (c *serveCommand) stateless() bool {
	return c.Database != "" && len(c.Stream.Brokers) > 0 && !c.runs(roleNode)
}

// openRegistry opens what the API and the recorder share.
func (r *roles) openRegistry(ctx context.Context) (err error) {
	cfg := registry.Config{
		URL: r.flags.Database, Stream: r.stream, Broker: r.broker, Names: r.names, Partitions: r.partitions,
		Sealer: r.sealer, Metrics: r.metrics, Logger: r.log, Exclusive: r.broker == nil,
		ExternalTopics: func() []string { return r.nodes().Sources.Names() },
	}
	if r.flags.runs(roleAPI) { // a recorder that was not given the flag must not trim the log to the default
		cfg.KeepAudit = time.Duration(r.flags.API.KeepAudit)
	}
	if cfg.URL == "" {
		cfg.Path = r.dir.Path(databaseFile)
	}
	if r.registry, err = registry.Open(ctx, cfg); err != nil {
		return err
	}
	r.closers = append(r.closers, r.registry.Close)
	r.workers = append(r.workers, r.registry.Run)

	if !r.flags.runs(roleRecorder) && cfg.URL == "" {
		r.log.Warn("without the recorder role, the API has no history, learns of no endpoint's health and disables none")
	}
	return nil
}
