package cli

// This file moves endpoints between JSON Lines and a running API.

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hooklane/cmd/hooklane/internal/client"
)

const (
	rowsPerCall = 250
	maxRowBytes = 64 << 10
	// maxBatchBytes keeps a call within the API's 16 MiB, however its rows are escaped.
	maxBatchBytes = 2 << 20
)

type importEndpoints struct {
	File   string `arg:"" help:"One endpoint on each line; - is standard input."`
	DryRun bool   `help:"Check each row and say what it would do, but change nothing."`
	TenantFlags
}

// Help is kong's hook for the text above the flags.
func (*importEndpoints) Help() string {
	return "A row has the fields of a create, and may have a status. " +
		"It changes the endpoint with its external_id, if there is one. " +
		"A row that is at fault is named, and stops no other. The command can be repeated."
}

func (i *importEndpoints) Run(ctx context.Context, c *Console, api *client.Client) (err error) {
	in := os.Stdin
	if i.File != "-" {
		if in, err = os.Open(i.File); err != nil {
			return err
		}
		defer in.Close()
	}
	info, err := in.Stat()
	if err != nil {
		return err
	}
	bar := c.Progress(cmp.Or(info.Size(), -1), progressbar.OptionShowCount(), progressbar.OptionShowBytes(true))
	im := importer{api: api, console: c, bar: bar, dryRun: i.DryRun}
	err = im.read(ctx, io.TeeReader(in, bar))
	_ = bar.Finish()
	err = cmp.Or(err, i.report(c, im.done))
	if err == nil && im.done.Failed > 0 {
		err = fmt.Errorf("%d of the rows failed", im.done.Failed)
	}
	return err
}

func (i *importEndpoints) report(c *Console, n importCounts) error {
	if i.JSON {
		return json.NewEncoder(c.Out).Encode(n)
	}
	line := n.String()
	if i.DryRun {
		line = dryRunPrefix + line
	}
	_, err := fmt.Fprintln(c.Out, line)
	return err
}

// importCounts says what became of the rows.
type importCounts struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
	Failed    int `json:"failed"`
}

func (n importCounts) String() string {
	return fmt.Sprintf("%d created, %d updated, %d unchanged, %d failed", n.Created, n.Updated, n.Unchanged, n.Failed)
}

// add counts a result, unless it is a failure.
func (n *importCounts) add(result string) (succeeded bool) {
	count := map[string]*int{"created": &n.Created, "updated": &n.Updated, "unchanged": &n.Unchanged}[result]
	if count != nil {
		*count++
	}
	return count != nil
}

// importRows returns what became of each row.
func importRows(ctx context.Context, api *client.Client, rows []string, dryRun bool) ([]gjson.Result, error) {
	body, _ := json.Marshal(struct { // of strings and a boolean
		Rows   []string `json:"rows"`
		DryRun bool     `json:"dry_run"`
	}{rows, dryRun})
	answer, err := api.Call(ctx, http.MethodPost, "/v1/endpoint_import", body)
	results := answer.Get("rows").Array()
	if err == nil && len(results) != len(rows) {
		err = errors.New("the answer is not that of a Hooklane API")
	}
	return results, err
}

// importer collects rows and sends them in batches.
type importer struct {
	rows  []string
	lines []int // the line number of each row
	bytes int   // of the rows together

	dryRun  bool
	api     *client.Client
	console *Console
	bar     *progressbar.ProgressBar
	done    importCounts // after an error, only the rows that are known to be done
}

// read sends each line that is not blank, and names each row that is refused.
func (im *importer) read(ctx context.Context, in io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxRowBytes)
	line := 1
	for ; lines.Scan(); line++ {
		switch row := strings.TrimSpace(lines.Text()); {
		case row == "":
		case line == 1 && row[0] == '[', row == "{":
			return fmt.Errorf("line %d: this is not JSON Lines, which has one whole object on each line; "+
				"`jq -c '.[]'` makes that of an array", line)
		case !utf8.ValidString(row):
			im.fail(line, "the row is not UTF-8")
		default:
			im.rows, im.lines = append(im.rows, row), append(im.lines, line)
			im.bytes += len(row)
		}
		if len(im.rows) == rowsPerCall || im.bytes > maxBatchBytes {
			if err := im.send(ctx); err != nil {
				return err
			}
		}
	}
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("line %d has over %d bytes, so it and the lines after it were not read; "+
			"each endpoint takes a line of its own", line, maxRowBytes)
	}
	err = errors.Join(im.send(ctx), err)
	if err == nil && im.done == (importCounts{}) {
		err = errors.New("the file has no rows")
	}
	return err
}

func (im *importer) fail(line int, fault string) {
	im.done.Failed++
	_ = im.bar.Clear()
	im.console.note("line %d: %s", line, fault)
}

func (im *importer) send(ctx context.Context) error {
	if len(im.rows) == 0 {
		return nil
	}
	rows, err := importRows(ctx, im.api, im.rows, im.dryRun)
	if err != nil {
		return fmt.Errorf("stopped at line %d; the import can be repeated: %w", im.lines[0], err)
	}
	for i, row := range rows {
		if !im.done.add(row.Get("result").Str) {
			im.fail(im.lines[i], row.Get("message").Str)
		}
	}
	im.rows, im.lines, im.bytes = im.rows[:0], im.lines[:0], 0
	return nil
}

type exportEndpoints struct {
	File string `arg:"" default:"-" help:"A file to make, which only you can read; - is standard output."`
	TenantFlags
}

func (e *exportEndpoints) Run(ctx context.Context, c *Console, api *client.Client) error {
	if e.File == "-" {
		return export(ctx, c, api, c.Out)
	}
	// The file gets its name only when it is whole, so a failed export replaces no good one.
	out, err := os.CreateTemp(filepath.Dir(e.File), ".export-")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	if err := cmp.Or(export(ctx, c, api, out), out.Sync(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), e.File)
}

func export(ctx context.Context, c *Console, api *client.Client, to io.Writer) error {
	bar := c.Progress(-1, progressbar.OptionShowCount())
	defer bar.Close()
	out := bufio.NewWriter(to)
	for row, err := range api.Rows(ctx, "/v1/endpoint_export", nil) {
		if err == nil {
			_, err = out.WriteString(client.PrintableJSON(row.Raw) + "\n")
		}
		if err != nil {
			return cmp.Or(err, out.Flush()) // the output ends on a whole line
		}
		_ = bar.Add(1)
	}
	return out.Flush()
}
