package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
)

const cancellationsPath = "/v1/cancellations"

// Cancel keeps events from being sent.
type Cancel struct {
	Since    *timeFlag `placeholder:"TIME" help:"Only events from this time on, or from this long ago, such as 2h."`
	Until    *timeFlag `placeholder:"TIME" help:"Only events before this time. By default now; at most a day ahead."`
	Type     listFlag  `placeholder:"TYPE" help:"Only these event types, or patterns such as order.*. Repeatable."`
	EventID  listFlag  `placeholder:"ID" help:"Only these events. Repeatable. A comma in an id needs a backslash."`
	Endpoint *id       `placeholder:"ID" help:"Only the deliveries to this endpoint."`
	DryRun   bool      `help:"Count what it would cover, and change nothing."`
	TenantFlags
}

// Run is kong's hook.
func (k *Cancel) Run(ctx context.Context, c *Console, api *client.Client) error {
	made, err := k.post(ctx, api, k.DryRun)
	if err != nil {
		return err
	}
	if k.DryRun {
		return c.result(k.JSON, made, "%s", dryRunPrefix+describeCovered(made.Get("counts")))
	}
	c.note("Nothing that it covers is sent from now on. To undo it: hooklane cancellations undo %s", made.Get("id"))
	if err := c.result(k.JSON, made, "%s", made.Get("id")); err != nil {
		return err
	}
	// A mistyped name must not pass for a job done. Counting nothing is quick, so there is no need to wait for long.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if counted, err := k.post(ctx, api, true); err == nil && counted.Get("counts.[events,complete]").Raw == "[0,true]" {
		c.note("But it covers no event so far: check the tenant, the types, the ids and the times.")
	}
	return nil
}

func (k *Cancel) post(ctx context.Context, api *client.Client, dryRun bool) (gjson.Result, error) {
	body, _ := json.Marshal(struct { // of strings, times and a boolean
		From     *timeFlag `json:"from"`
		To       *timeFlag `json:"to"`
		Types    []string  `json:"types"`
		EventIDs []string  `json:"event_ids"`
		Endpoint *id       `json:"endpoint"`
		DryRun   bool      `json:"dry_run"`
	}{k.Since, k.Until, k.Type.items, k.EventID.items, k.Endpoint, dryRun})
	return api.Call(ctx, http.MethodPost, cancellationsPath, body)
}

func describeCovered(n gjson.Result) string {
	events := english.Plural(int(n.Get("events").Int()), "event", "")
	if !n.Get("complete").Bool() {
		events = "at least " + events
	}
	return fmt.Sprintf("it covers %s, with these deliveries: %s waiting, %s failed, %s delivered, %s cancelled",
		events, n.Get("pending"), n.Get("failed"), n.Get("delivered"), n.Get("cancelled"))
}

// Cancellations holds the commands about the cancellations that have been made.
type Cancellations struct {
	List listCancellations `cmd:"" help:"List cancellations, newest first."`
	Undo undoCancellation  `cmd:"" help:"End a cancellation, and send what it had cancelled."`
}

type listCancellations struct{ TenantFlags }

func (l *listCancellations) Run(ctx context.Context, c *Console, api *client.Client) error {
	return c.table(l.JSON, "cancellations", api.Rows(ctx, cancellationsPath, nil),
		column{"ID", "id"}, column{"STATUS", "status"}, column{"TENANT OR PREFIX", "tenant tenant_prefix"},
		column{"ENDPOINT", "endpoint_id"}, column{"FROM", "from"}, column{"TO", "to"},
		column{"TYPES", "types"}, column{"EVENTS", "event_ids"})
}

type undoCancellation struct {
	ID       id   `arg:"" help:"The cancellation's id."`
	NoResend bool `help:"Send nothing now. What was cancelled then waits for a replay or a resend."`
	Detach   bool `help:"Do not wait until what was cancelled is sent."`
	TenantFlags
}

func (u *undoCancellation) Run(ctx context.Context, c *Console, api *client.Client) error {
	path := u.ID.under(cancellationsPath)
	if u.NoResend {
		path += "?resend=false"
	}
	undone, err := api.Call(ctx, http.MethodDelete, path, nil)
	if err != nil {
		return err
	}
	replay := id(undone.Get("replay_id").Str)
	if err := c.result(u.JSON, undone, "%s is undone", u.ID); err != nil || replay == "" {
		return err
	}
	job, err := api.Get(ctx, replay.under(replaysPath))
	if err != nil {
		return err
	}
	return replayJob.finish(ctx, c, api, job, u.Detach, u.JSON)
}

// Erase erases an event's payload.
type Erase struct {
	ID id `arg:"" name:"event" help:"The event's id."`
	TenantFlags
}

// Run is kong's hook.
func (e *Erase) Run(ctx context.Context, c *Console, api *client.Client) error {
	if _, err := api.Call(ctx, http.MethodDelete, e.ID.under(eventsPath)+"/payload", nil); err != nil {
		return err
	}
	return c.status(e.JSON, e.ID, "erased")
}

// Find looks for an event among all tenants.
type Find struct {
	ID id `arg:"" name:"event" help:"The event's id, which is sent as webhook-id."`
	TenantFlags
}

// Run is kong's hook.
func (f *Find) Run(ctx context.Context, c *Console, api *client.Client) error {
	return c.table(f.JSON, "event has that id", api.Rows(ctx, "/v1/event_search", url.Values{"id": {string(f.ID)}}),
		column{"TENANT", "tenant"}, column{"ID", "id"}, column{"TYPE", "type"}, column{"RECORDED", "recorded_at"})
}
