package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/schollz/progressbar/v3"

	"hooklane/cmd/hooklane/internal/cli"
	"hooklane/cmd/hooklane/internal/datadir"
	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

type historyCommands struct {
	Copy copyCommand `cmd:"" help:"Copy a history to another store, or back from an archive."`
}

type copyCommand struct {
	Config string   `shares:"serve" placeholder:"FILE" help:"The YAML file that serve is given."`
	From   string   `required:"" placeholder:"STORE" help:"A postgres://, clickhouse:// or cassandra:// URL, a data dir or its history.db, or an archive's s3:// or file:// URL."`
	To     string   `required:"" placeholder:"STORE" help:"Any of the same, except an archive."`
	Since  *instant `placeholder:"DATE" help:"Copy only from this day on, in UTC."`
	Until  *instant `placeholder:"DATE" help:"Copy only the days before this one."`

	Keep     keepFlags      `embed:""`
	Patience model.Duration `default:"2m" help:"How long to wait for a store that is out of reach or overloaded."`

	Database  string    `placeholder:"URL" group:"From one machine to a cluster" help:"The cluster's --database. The keys to the payloads are copied there from the data dir."`
	MasterKey string    `placeholder:"KEY" group:"From one machine to a cluster" help:"The cluster's master key."`
	Wrap      wrapFlags `embed:"" group:"Wrapped master key"`
}

// Help is kong's hook for the text above the flags.
func (*copyCommand) Help() string {
	return "Payloads stay sealed, and rows that the destination has already stay as they are. With --brokers, Hooklane may go on running. " +
		"If the copy stops, the same command goes on from where it was."
}

// Validate is kong's hook for what no single value's type can check.
func (c *copyCommand) Validate() error {
	c.From, c.To = strings.TrimSpace(c.From), strings.TrimSpace(c.To)
	switch {
	case history.IsArchiveURL(c.To):
		return errors.New("--to cannot be an archive; `serve --archive` writes one")
	case c.From == c.To && c.From != "":
		return errors.New("--from and --to are the same")
	case c.Since != nil && c.Until != nil && !c.Since.at.Before(c.Until.at):
		return errors.New("--since must be before --until")
	}
	return c.Keep.check()
}

func (c *copyCommand) Run(ctx context.Context, console *cli.Console) (err error) {
	log := slog.New(slog.NewTextHandler(console.Err, nil))
	job := history.Copy{Patience: time.Duration(c.Patience)}
	job.Since, job.Until = cmp.Or(c.Since, new(instant)).at, cmp.Or(c.Until, new(instant)).at
	job.Name = model.DeriveID("copy_", c.From, job.Since.String(), job.Until.String()) // a URL may hold a password
	if history.IsArchiveURL(c.From) {
		if job.Origin, err = history.OpenArchive(c.From); err != nil {
			return fmt.Errorf("--from %w", err)
		}
	} else {
		from, err := c.open(c.From, true, log)
		if err != nil {
			return fmt.Errorf("--from %w", err)
		}
		defer from.Close()
		job.Origin = from
		if err := c.checkNothingIsMissed(ctx, console, from); err != nil {
			return err
		}
	}
	to, err := c.open(c.To, false, log)
	if err != nil {
		return fmt.Errorf("--to %w", err)
	}
	defer to.Close()
	if err := c.copyKeys(ctx, console); err != nil {
		return fmt.Errorf("copy the keys to the payloads: %w", err)
	}
	return c.copyRows(ctx, console, to, job)
}

// checkNothingIsMissed refuses, or warns of, a copy that a recorder could not bring up to date afterwards.
func (c *copyCommand) checkNothingIsMissed(ctx context.Context, console *cli.Console, from *history.History) error {
	if c.Until != nil {
		_, err := fmt.Fprintln(console.Err, "A recorder does not fill in what --until leaves out. To move to --to, copy without --until.")
		return err
	}
	catchesUp, err := from.HasCheckpoints(ctx)
	if err != nil {
		return fmt.Errorf("read --from: %w", err)
	}
	if catchesUp {
		return nil
	}
	const advice = "stop Hooklane until the copy has finished, because without --brokers what it records meanwhile would be left behind"
	if path := sqlitePath(c.From); path == "" {
		_, err = fmt.Fprintln(console.Err, "If --from is in use, "+advice+".")
	} else if datadir.InUse(filepath.Dir(path)) {
		err = errors.New("--from is in use; " + advice)
	}
	return err
}

// sqlitePath returns the file that a store's name stands for, or nothing if the name is a URL.
func sqlitePath(store string) string {
	path := strings.TrimPrefix(store, "sqlite://")
	if strings.Contains(path, "://") {
		return ""
	}
	path = kong.ExpandPath(path)
	if filepath.Ext(path) != ".db" {
		path = filepath.Join(path, historyFile)
	}
	return path
}

// open returns an error that continues a sentence about the flag.
func (c *copyCommand) open(store string, mustExist bool, log *slog.Logger) (*history.History, error) {
	cfg := c.Keep.config(log)
	if cfg.Path = sqlitePath(store); cfg.Path == "" {
		if err := history.CheckURL(store); err != nil {
			return nil, err
		}
		cfg.URL = store
		return history.Open(cfg)
	}
	needed := cfg.Path
	if !mustExist {
		needed = filepath.Dir(needed)
	}
	if _, err := os.Stat(needed); err != nil {
		// The text is not quoted, since it may be a URL that has lost its scheme, with a password.
		return nil, fmt.Errorf("is no data dir with a history, and no URL such as file:///ARCHIVE: %w", errors.Unwrap(err))
	}
	if filepath.Base(cfg.Path) == databaseFile {
		return nil, fmt.Errorf("names %s, which holds the endpoints; the history is in %s", databaseFile, historyFile)
	}
	return history.Open(cfg)
}

// copyKeys does its work only for a history that leaves the data dir that has its keys.
func (c *copyCommand) copyKeys(ctx context.Context, console *cli.Console) (err error) {
	dir := filepath.Dir(sqlitePath(c.From))
	from, to := registry.Config{Path: filepath.Join(dir, databaseFile)}, registry.Config{URL: c.Database}
	_, missing := os.Stat(from.Path)
	switch {
	case sqlitePath(c.From) == "" || missing != nil:
		return nil
	case c.Database == "":
		_, err := fmt.Fprintf(console.Err, "The keys to the payloads stay in %s. "+
			"If you are moving to a --database too, give that and its --master-key here.\n", from.Path)
		return err
	case c.MasterKey == "":
		return errors.New("--master-key is required with --database")
	}
	if to.Sealer, err = c.Wrap.sealer(ctx, "--master-key", c.MasterKey); err != nil {
		return err
	}
	from.Sealer = to.Sealer
	if generated, err := os.ReadFile(filepath.Join(dir, masterKeyFile)); err == nil {
		if from.Sealer, err = c.Wrap.sealer(ctx, masterKeyFile, string(generated)); err != nil {
			return err
		}
	}
	tenants, err := registry.CopyDataKeys(ctx, from, to)
	if err == nil {
		_, err = fmt.Fprintf(console.Out, "copied the keys of %d tenants\n", tenants)
	}
	return err
}

func (c *copyCommand) copyRows(ctx context.Context, console *cli.Console, to *history.History, job history.Copy) error {
	bar := console.Progress(-1, progressbar.OptionShowCount(), progressbar.OptionSetDescription("rows"))
	var readInAll int64
	job.Progress = func(read, all int64) {
		if readInAll = read; all > 0 {
			bar.ChangeMax64(max(all, read+1)) // all is an estimate
		}
		_ = bar.Set64(read)
	}
	copied, err := to.CopyFrom(ctx, job)
	_ = bar.Finish()
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted after %d rows; the same command goes on from there", readInAll)
	case err != nil && readInAll > 0:
		return fmt.Errorf("stopped after %d rows, and the same command goes on from there: %w", readInAll, err)
	case err != nil:
		return err
	case readInAll == 0:
		return errors.New("--from has no rows to copy; check the name of its database, and --since and --until")
	case copied.Expired > 0:
		_, err = fmt.Fprintf(console.Out, "copied %d rows, and left out %d that are older than --keep-attempts or --keep-payloads\n",
			copied.Stored, copied.Expired)
	default:
		_, err = fmt.Fprintf(console.Out, "copied %d rows\n", copied.Stored)
	}
	return err
}
