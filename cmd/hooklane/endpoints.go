package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"hooklane/cmd/hooklane/internal/transfer"
)

type endpointCommands struct {
	Import importCommand `cmd:"" help:"Create or change endpoints from JSON Lines, with no pings."`
	Export exportCommand `cmd:"" help:"Write endpoints, with their secrets, as JSON Lines."`
}

type clientFlags struct {
	API      string `name:"api" default:"http://127.0.0.1:8080" help:"The URL of a running API."`
	AdminKey string `placeholder:"KEY" help:"By default, the one in the data dir."`
	DataDir  string `default:"./hooklane-data" help:"Where to find admin.key."`
	Tenant   string `placeholder:"ID" help:"Only this tenant's endpoints. Rows may then leave the tenant out."`
}

func (f *clientFlags) client() (*transfer.Client, error) {
	key := f.AdminKey
	if key == "" {
		generated, err := os.ReadFile(filepath.Join(kong.ExpandPath(f.DataDir), adminKeyFile))
		if err != nil {
			return nil, fmt.Errorf("give --admin-key: %w", err)
		}
		key = strings.TrimSpace(string(generated))
	}
	return &transfer.Client{API: strings.TrimRight(f.API, "/"), AdminKey: key, Tenant: f.Tenant}, nil
}

// progress draws only on a terminal. A total of -1 is unknown.
func progress(total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish())...)
}

type importCommand struct {
	File   string      `arg:"" help:"One endpoint on each line; - is standard input."`
	DryRun bool        `help:"Check each row and say what it would do, but change nothing."`
	Client clientFlags `embed:""`
}

// Help is kong's hook for the text above the flags.
func (*importCommand) Help() string {
	return "A row has the fields of a create, and may have a status. It changes the endpoint with its external_id, if there is one. " +
		"A row that is at fault is named, and stops no other. The command can be repeated."
}

func (c *importCommand) Run(ctx context.Context) (err error) {
	client, err := c.Client.client()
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
	bar := progress(cmp.Or(info.Size(), -1), progressbar.OptionShowBytes(true))
	n, err := client.Import(ctx, io.TeeReader(in, bar), c.DryRun, func(line int, fault string) {
		_ = bar.Clear()
		fmt.Fprintf(os.Stderr, "line %d: %s\n", line, fault)
	})
	_ = bar.Finish()
	if c.DryRun {
		fmt.Print("dry run, nothing was changed: ")
	}
	fmt.Printf("%d created, %d updated, %d unchanged, %d failed\n", n.Created, n.Updated, n.Unchanged, n.Failed)
	if err == nil && n.Failed > 0 {
		err = fmt.Errorf("rows at fault: %d", n.Failed)
	}
	return err
}

type exportCommand struct {
	File   string      `arg:"" default:"-" help:"A file to make, which only you can read; - is standard output."`
	Client clientFlags `embed:""`
}

func (c *exportCommand) Run(ctx context.Context) (err error) {
	client, err := c.Client.client()
	if err != nil {
		return err
	}
	bar := progress(-1)
	defer bar.Close()
	count := func(rows int) { _ = bar.Add(rows) }
	if c.File == "-" {
		return client.Export(ctx, os.Stdout, count)
	}
	// The file gets its name only when it is whole, so a failed export replaces no good one.
	out, err := os.CreateTemp(filepath.Dir(c.File), ".export-")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	if err := cmp.Or(client.Export(ctx, out, count), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), c.File)
}
