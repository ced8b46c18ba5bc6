package transfer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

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

// Counts says what became of the rows.
type Counts struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
	Failed    int `json:"failed"`
}

// importer holds the rows that are yet to be sent.
type importer struct {
	Counts
	api    *client.Client
	failed func(line int, fault string)
	dryRun bool

	rows  []string
	lines []int
	bytes int
}

// Import sends each line that is not blank, and calls failed for each row that is refused.
// With an error, the counts are of the rows that are known to be done.
func Import(
	ctx context.Context, api *client.Client, in io.Reader, dryRun bool, failed func(line int, fault string),
) (Counts, error) {
	im := importer{api: api, failed: failed, dryRun: dryRun}
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxRowBytes)
	line := 1
	for ; lines.Scan(); line++ {
		switch row := strings.TrimSpace(lines.Text()); {
		case row == "":
		case line == 1 && row[0] == '[', row == "{":
			return im.Counts, fmt.Errorf("line %d: this is not JSON Lines, which has one whole object on each line; `jq -c '.[]'` makes that of an array", line)
		case !utf8.ValidString(row):
			im.fail(line, "the row is not UTF-8")
		default:
			im.rows, im.lines = append(im.rows, row), append(im.lines, line)
			im.bytes += len(row)
		}
		if len(im.rows) == rowsPerCall || im.bytes > maxBatchBytes {
			if err := im.send(ctx); err != nil {
				return im.Counts, err
			}
		}
	}
	err := lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("line %d has over %d bytes, so it and the lines after it were not read; "+
			"each endpoint takes a line of its own", line, maxRowBytes)
	}
	err = errors.Join(im.send(ctx), err)
	if err == nil && im.Counts == (Counts{}) {
		err = errors.New("the file has no rows")
	}
	return im.Counts, err
}

func (im *importer) fail(line int, fault string) {
	im.Failed++
	im.failed(line, fault)
}

func (im *importer) send(ctx context.Context) error {
	if len(im.rows) == 0 {
		return nil
	}
	body, err := json.Marshal(struct {
		Rows   []string `json:"rows"`
		DryRun bool     `json:"dry_run"`
	}{im.rows, im.dryRun})
	if err != nil {
		return err
	}
	answer, err := im.api.Call(ctx, http.MethodPost, "/v1/endpoint_import", body)
	rows := answer.Get("rows").Array()
	if err == nil && len(rows) != len(im.rows) {
		err = errors.New("the answer is not that of a Hooklane API")
	}
	if err != nil {
		return fmt.Errorf("stopped at line %d; the import can be repeated: %w", im.lines[0], err)
	}
	for i, row := range rows {
		switch row.Get("result").Str {
		case "created":
			im.Created++
		case "updated":
			im.Updated++
		case "unchanged":
			im.Unchanged++
		default:
			im.fail(im.lines[i], client.Printable(row.Get("message").Str))
		}
	}
	im.rows, im.lines, im.bytes = im.rows[:0], im.lines[:0], 0
	return nil
}
