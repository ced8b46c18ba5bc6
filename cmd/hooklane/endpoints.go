package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/schollz/progressbar/v3"

	"hooklane/cmd/hooklane/internal/cli"
	"hooklane/cmd/hooklane/internal/transfer"
)

type endpointCommands struct {
	cli.Endpoints

	Import importCommand `cmd:"" help:"Create or change endpoints from JSON Lines, with no pings."`
	Export exportCommand `cmd:"" help:"Write endpoints, with their secrets, as JSON Lines."`
}

type importCommand struct {
	File   string          `arg:"" help:"One endpoint on each line; - is standard input."`
	DryRun bool            `help:"Check each row and say what it would do, but change nothing."`
	Client cli.TenantFlags `embed:""`
}

// Help is kong's hook for the text above the flags.
func (*importCommand) Help() string {
	return "A row has the fields of a create, and may have a status. " +
		"It changes the endpoint with its external_id, if there is one. " +
		"A row that is at fault is named, and stops no other. The command can be repeated."
}

func (c *importCommand) Run(ctx context.Context, console *cli.Console) (err error) {
	api, err := c.Client.Client()
	if err != nil {
		return err
	}
	in := os.Stdin
	if c.File != "-" {
		if in, err = os.Open(c.File); err != nil {
			return err
		}
		defer in.Close()
	}
	info, err := in.Stat()
	if err != nil {
		return err
	}
	bar := console.Progress(cmp.Or(info.Size(), -1), progressbar.OptionShowCount(), progressbar.OptionShowBytes(true))
	n, err := transfer.Import(ctx, api, io.TeeReader(in, bar), c.DryRun, func(line int, fault string) {
		_ = bar.Clear()
		fmt.Fprintf(os.Stderr, "line %d: %s\n", line, fault)
	})
	_ = bar.Finish()
	err = cmp.Or(err, c.report(n))
	if err == nil && n.Failed > 0 {
		err = fmt.Errorf("%d of the rows failed", n.Failed)
	}
	return err
}

func (c *importCommand) report(n transfer.Counts) error {
	if c.Client.JSON {
		return json.NewEncoder(os.Stdout).Encode(n)
	}
	if c.DryRun {
		fmt.Print("dry run, nothing was changed: ")
	}
	_, err := fmt.Printf("%d created, %d updated, %d unchanged, %d failed\n", n.Created, n.Updated, n.Unchanged, n.Failed)
	return err
}

type exportCommand struct {
	File   string          `arg:"" default:"-" help:"A file to make, which only you can read; - is standard output."`
	Client cli.TenantFlags `embed:""`
}

func (c *exportCommand) Run(ctx context.Context, console *cli.Console) (err error) {
	api, err := c.Client.Client()
	if err != nil {
		return err
	}
	bar := console.Progress(-1, progressbar.OptionShowCount())
	defer bar.Close()
	count := func() { _ = bar.Add(1) }
	if c.File == "-" {
		return transfer.Export(ctx, api, os.Stdout, count)
	}
	// The file gets its name only when it is whole, so a failed export replaces no good one.
	out, err := os.CreateTemp(filepath.Dir(c.File), ".export-")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	if err := cmp.Or(transfer.Export(ctx, api, out, count), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), c.File)
}
