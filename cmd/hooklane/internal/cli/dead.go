package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/jsonscan"
)

const deadPath = "/v1/dead_letters"

// Dead holds the commands about the dead topic.
type Dead struct {
	List   listDead   `cmd:"" help:"List dead letters, and records that could not be used, newest first."`
	Get    getDead    `cmd:"" help:"Show one, with its bytes."`
	Resend resendDead `cmd:"" help:"Send some again."`
}

type listDead struct {
	Newest uint32 `default:"50" help:"How many to list. 0 lists all."`
	Flags
}

func (l *listDead) Run(ctx context.Context, c *Console, api *client.Client) error {
	query := url.Values{}
	if l.Newest > 0 && l.Newest < client.PageRows {
		query.Set("limit", strconv.Itoa(int(l.Newest)))
	}
	rows := func(yield func(gjson.Result, error) bool) {
		var n uint32
		for row, err := range api.Rows(ctx, deadPath, query) {
			n++
			if !yield(row, err) || n == l.Newest {
				return
			}
		}
	}
	return c.table(l.JSON, "dead letters", rows,
		column{"ID", "id"}, column{"TIME", "time"}, column{"KIND", "kind"}, column{"REASON", "reason"},
		column{"TENANT", "tenant"}, column{"ENDPOINT OR TOPIC", "endpoint_id topic"},
		column{"EVENT OR MESSAGE", "message event_id"})
}

type getDead struct {
	ID        id   `arg:"" help:"The dead letter's id."`
	BytesOnly bool `help:"Write only its bytes, unchanged, to a file or a pipe."`
	Flags
}

func (g *getDead) Run(ctx context.Context, c *Console, api *client.Client) error {
	if g.BytesOnly && isTerminal(c.Out) {
		return errors.New("--bytes-only writes what a terminal might obey: send it to a file, with > FILE")
	}
	letter, err := api.Get(ctx, g.ID.under(deadPath))
	switch {
	case err != nil:
		return err
	case !g.BytesOnly:
		return c.object(g.JSON, letter)
	case letter.Get("preview").Type == gjson.Null:
		return errors.New(textOf(letter.Get("message")))
	}
	text, encoded := letter.Get("value").Str, letter.Get("value_base64").Str // a dead letter has only one of them
	value, err := base64.StdEncoding.AppendDecode([]byte(text), []byte(encoded))
	if err == nil {
		_, err = c.Out.Write(value)
	}
	return err
}

type resendDead struct {
	IDs       []id   `arg:"" name:"id" help:"Of dead letters."`
	Corrected string `placeholder:"FILE" help:"For one record: the event to publish in its place; - is standard input."`
	Flags
}

func (r *resendDead) Run(ctx context.Context, c *Console, api *client.Client) error {
	body, err := r.body(c)
	if err != nil {
		return err
	}
	refused := 0
	for _, letter := range r.IDs {
		sent, err := api.Call(ctx, http.MethodPost, letter.under(deadPath)+"/resend", body)
		if err == nil {
			err = c.result(r.JSON, sent, "%s is sent again, as event %s", sent.Get("id"), sent.Get("event_id"))
		} else if _, fromAPI := errors.AsType[*client.Error](err); fromAPI && !client.IsTransient(err) {
			c.note("%s: %v", letter, err)
			refused, err = refused+1, nil
		}
		if err != nil {
			return fmt.Errorf("stopped at %s: %w", client.Printable(string(letter)), err)
		}
	}
	if refused > 0 {
		return fmt.Errorf("%d of %d were not sent; --corrected FILE gives a record a new value", refused, len(r.IDs))
	}
	return nil
}

func (r *resendDead) body(c *Console) ([]byte, error) {
	if r.Corrected == "" {
		return nil, nil
	}
	if len(r.IDs) > 1 {
		return nil, errors.New("--corrected replaces one record: give one id")
	}
	value, err := c.read(r.Corrected)
	if err == nil && !utf8.Valid(value) {
		err = errors.New("--corrected must be a file in UTF-8")
	}
	return []byte(`{"value":` + jsonscan.Quote(string(value)) + `}`), err
}
