package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/tidwall/gjson"
	"golang.org/x/term"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/jsonscan"
)

const (
	maxInputBytes = 11 << 20 // past the highest event limit
	maxCellRunes  = 120
	alignedRows   = 5000 // a longer table is aligned in parts
)

const dryRunPrefix = "dry run, nothing was changed: "

// Console is where a command reads and writes.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// Progress draws only on a terminal. A total of -1 is unknown.
func (c *Console) Progress(total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(c.Err), progressbar.OptionSetVisibility(isTerminal(c.Err)),
		progressbar.OptionClearOnFinish())...)
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// read returns a file's bytes; - is standard input.
func (c *Console) read(path string) ([]byte, error) {
	in := c.In
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	text, err := io.ReadAll(io.LimitReader(in, maxInputBytes+1))
	if len(text) > maxInputBytes {
		return nil, fmt.Errorf("the input is over %d MiB, which no Hooklane takes", maxInputBytes>>20)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

func (c *Console) note(format string, args ...any) {
	_, _ = fmt.Fprintln(c.Err, client.Printable(fmt.Sprintf(format, args...))) // there is nowhere else to say so
}

// result prints an answer as JSON, or else a line about it.
func (c *Console) result(asJSON bool, answer gjson.Result, format string, args ...any) error {
	line := client.Printable(fmt.Sprintf(format, args...))
	if asJSON {
		line = client.PrintableJSON(answer.Raw)
	}
	_, err := fmt.Fprintln(c.Out, line)
	return err
}

// status says what has become of an object, after a call that has no answer.
func (c *Console) status(asJSON bool, object id, status string) error {
	answer := gjson.Parse(`{"id":` + jsonscan.Quote(string(object)) + `,"status":"` + status + `"}`)
	return c.result(asJSON, answer, "%s is %s", object, status)
}

// object prints each field that has a value on a line of its own.
func (c *Console) object(asJSON bool, o gjson.Result) error {
	if asJSON {
		return c.result(true, o, "")
	}
	out := c.aligned()
	writeField(out, "", o)
	return out.Flush()
}

func writeField(out *tabwriter.Writer, name string, value gjson.Result) {
	if value.IsObject() {
		for inner, value := range value.ForEach {
			writeField(out, strings.TrimPrefix(name+"."+inner.Str, "."), value)
		}
	} else if value.String() != "" {
		writeCells(out, client.Printable(name), textOf(value))
	}
}

func (c *Console) aligned() *tabwriter.Writer { return tabwriter.NewWriter(c.Out, 0, 0, 2, ' ', 0) }

func writeCells(out *tabwriter.Writer, cells ...string) {
	_, _ = fmt.Fprintln(out, strings.Join(cells, "\t")) // Flush fails too
}

// column shows a row's fields, of which the first that has a value counts.
type column struct{ title, fields string }

func (col column) of(row gjson.Result) string {
	for field := range strings.FieldsSeq(col.fields) {
		if value := row.Get(field); value.String() != "" {
			return clip(textOf(value))
		}
	}
	return "-"
}

// table prints rows until one is an error. If there are none, it says so.
func (c *Console) table(asJSON bool, what string, rows iter.Seq2[gjson.Result, error], columns ...column) error {
	out, cells, n := c.aligned(), make([]string, len(columns)), 0
	for row, err := range rows {
		if err == nil && asJSON {
			err = c.object(true, row)
		}
		if err != nil {
			return cmp.Or(err, out.Flush())
		}
		if asJSON {
			continue
		}
		if n%alignedRows == 0 {
			for i, col := range columns {
				cells[i] = col.title
			}
			if err := out.Flush(); err != nil {
				return err
			}
			writeCells(out, cells...)
		}
		for i, col := range columns {
			cells[i] = col.of(row)
		}
		writeCells(out, cells...)
		n++
	}
	if n == 0 && !asJSON {
		c.note("no %s", what)
	}
	return out.Flush()
}

func textOf(value gjson.Result) string {
	if value.IsArray() {
		var items []string
		for _, item := range value.ForEach {
			items = append(items, textOf(item))
		}
		return cmp.Or(strings.Join(items, ","), "-")
	}
	if t, err := time.Parse(time.RFC3339, value.Str); err == nil {
		return t.Format(time.RFC3339)
	}
	return client.Printable(value.String())
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > maxCellRunes {
		return string(runes[:maxCellRunes-1]) + "…"
	}
	return text
}
