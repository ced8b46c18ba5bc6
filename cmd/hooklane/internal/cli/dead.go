package cli

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/jsonscan"
)

const deadPath = "/v1/dead_letters"

// Dead holds the commands about the dead topic.
type Dead struct {
	List    listDead    `cmd:"" help:"List dead letters, and records that could not be used, newest first."`
	Get     getDead     `cmd:"" help:"Show one, with its bytes."`
	Resend  resendDead  `cmd:"" help:"Send some again: by their ids, or all open ones that match."`
	Dismiss dismissDead `cmd:"" help:"Take some off the list of open ones, likewise."`
	Erase   eraseDead   `cmd:"" help:"Erase the bytes of one, and its event's payload."`
}

// deadFilters select dead letters.
type deadFilters struct {
	Endpoint *id       `json:"endpoint" placeholder:"ID" help:"Only those of this endpoint."`
	Reason   *id       `json:"reason" placeholder:"REASON" help:"Only those with this reason, such as retries_exhausted."`
	Since    *timeFlag `json:"since" placeholder:"TIME" help:"Only those from this time on, or from this long ago, such as 2h."`
	Until    *timeFlag `json:"until" placeholder:"TIME" help:"Only those before this time."`
}

type listDead struct {
	Newest uint32 `default:"50" help:"How many to list. 0 lists all."`
	State  *id    `placeholder:"STATE" help:"Only those that are open, resent, delivered or dismissed."`
	deadFilters
	TenantFlags
}

func (l *listDead) Run(ctx context.Context, c *Console, api *client.Client) error {
	query := queryOf(map[string]*id{"endpoint": l.Endpoint, "reason": l.Reason, "state": l.State})
	for name, bound := range map[string]*timeFlag{"since": l.Since, "until": l.Until} {
		if bound != nil {
			query.Set(name, formatTime(bound.at))
		}
	}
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
		column{"ID", "id"}, column{"TIME", "time"}, column{"KIND", "kind"}, column{"STATE", "state"},
		column{"REASON", "reason"}, column{"LAST ANSWER", "last_attempt.status_code last_attempt.error"},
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
	deadSelection
	Corrected string `placeholder:"FILE" help:"For one record: the event to publish in its place; - is standard input."`
}

func (r *resendDead) Run(ctx context.Context, c *Console, api *client.Client) error {
	body, err := r.body(c)
	if err != nil {
		return err
	}
	if len(r.IDs) == 0 || r.hasFilters() {
		return r.inBulk(ctx, c, api, "resend", "sent again")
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
	if len(r.IDs) != 1 || r.hasFilters() {
		return nil, errors.New("--corrected replaces one record: give one id")
	}
	value, err := c.read(r.Corrected)
	if err == nil && !utf8.Valid(value) {
		err = errors.New("--corrected must be a file in UTF-8")
	}
	return []byte(`{"value":` + jsonscan.Quote(string(value)) + `}`), err
}

type dismissDead struct{ deadSelection }

func (d *dismissDead) Run(ctx context.Context, c *Console, api *client.Client) error {
	return d.inBulk(ctx, c, api, "dismiss", "dismissed")
}

// deadSelection names dead letters, or selects among those that are open.
type deadSelection struct {
	IDs []id `json:"ids,omitempty" arg:"" optional:"" name:"id" help:"Of dead letters, in place of the filters."`
	deadFilters
	AllOpen     bool `json:"all" help:"Every open one. Required if there is no id and no filter."`
	TenantFlags `json:"-"`
}

func (s *deadSelection) hasFilters() bool { return s.deadFilters != deadFilters{} || s.AllOpen }

// inBulk calls a route until it has come through the selection.
func (s *deadSelection) inBulk(ctx context.Context, c *Console, api *client.Client, action, done string) error {
	if len(s.IDs) == 0 && !s.hasFilters() {
		return errors.New("give ids, a filter or --all-open")
	}
	request := struct {
		*deadSelection
		Cursor string `json:"cursor"`
	}{deadSelection: s}
	bar := c.Progress(-1, progressbar.OptionShowCount())
	defer bar.Close()
	var count, refused, unlisted int64
	for more := true; more; more = request.Cursor != "" {
		body, _ := json.Marshal(request) // of strings, times and a boolean
		report, err := api.Call(ctx, http.MethodPost, deadPath+"/"+action, body)
		if err != nil {
			return fmt.Errorf("stopped after %d; the command can be repeated: %w", count, err)
		}
		for _, letter := range report.Get("refused").ForEach {
			_ = bar.Clear() // it only draws
			c.note("%s: %s", letter.Get("id"), letter.Get("message"))
			refused++
		}
		count, unlisted = count+report.Get("done").Int(), max(unlisted, report.Get("unlisted").Int())
		_ = bar.Set64(count)
		request.Cursor = report.Get("next_cursor").Str
	}
	_ = bar.Finish()
	err := c.result(s.JSON, gjson.Parse(fmt.Sprintf(`{"done":%d,"refused":%d}`, count, refused)), "%d %s", count, done)
	if err == nil && unlisted > 0 {
		err = fmt.Errorf("about %d of the newest were still being indexed: run the command again", unlisted)
	}
	if err == nil && refused > 0 {
		err = fmt.Errorf("%d were refused, and keep their state", refused)
	}
	return err
}

type eraseDead struct {
	ID id `arg:"" help:"The dead letter's id."`
	TenantFlags
}

func (e *eraseDead) Run(ctx context.Context, c *Console, api *client.Client) error {
	if _, err := api.Call(ctx, http.MethodDelete, e.ID.under(deadPath)+"/payload", nil); err != nil {
		return err
	}
	return c.status(e.JSON, e.ID, "erased")
}
