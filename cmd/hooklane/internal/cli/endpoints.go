package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/jsonscan"
)

const endpointsPath = "/v1/webhook_endpoints"

// Endpoints holds the commands that look after endpoints.
type Endpoints struct {
	List         listEndpoints   `cmd:"" help:"List endpoints, newest first."`
	Get          getEndpoint     `cmd:"" help:"Show an endpoint."`
	Create       createEndpoint  `cmd:"" help:"Create an endpoint, ping it, and show its secret."`
	Update       updateEndpoint  `cmd:"" help:"Change an endpoint's fields."`
	Delete       deleteEndpoint  `cmd:"" help:"Delete an endpoint, and fail what waits for it."`
	Test         testEndpoint    `cmd:"" help:"Send a test webhook, and show the answer."`
	Pause        changeStatus    `cmd:"" help:"Stop sending, but keep collecting."`
	Resume       changeStatus    `cmd:"" help:"Send again after a pause."`
	Enable       enableEndpoint  `cmd:"" help:"Ping a pending or disabled endpoint, and enable it."`
	Disable      changeStatus    `cmd:"" help:"Stop collecting, and fail what waits."`
	RotateSecret rotateSecret    `cmd:"" help:"Sign with a new secret beside the old one."`
	Import       importEndpoints `cmd:"" help:"Create or change endpoints from JSON Lines, with no pings."`
	Export       exportEndpoints `cmd:"" help:"Write endpoints, with their secrets, as JSON Lines."`
}

type listEndpoints struct {
	Filters []string `arg:"" optional:"" name:"filter" help:"status=paused, health=failing or external_id=NAME."`
	TenantFlags
}

func (l *listEndpoints) Run(ctx context.Context, c *Console, api *client.Client) error {
	query := url.Values{}
	for _, filter := range l.Filters {
		name, value, found := strings.Cut(filter, "=")
		if !found {
			return fmt.Errorf("%q is not a filter: write status=…, health=… or external_id=…", filter)
		}
		query.Add(fieldName(name), value)
	}
	return c.table(l.JSON, "endpoints", api.Rows(ctx, endpointsPath, query),
		column{"ID", "id"}, column{"TENANT", "tenant"}, column{"STATUS", "status"}, column{"HEALTH", "health"},
		column{"EVENTS", "events"}, column{"URL", "url destination.address"}, column{"HELD BY", "held_by"})
}

// oneEndpoint starts each command that names an endpoint.
type oneEndpoint struct {
	ID id `arg:"" help:"The endpoint's id."`
	TenantFlags
}

func (e *oneEndpoint) path() string { return e.ID.under(endpointsPath) }

// postStatus makes a call that changes the endpoint's status.
func (e *oneEndpoint) postStatus(ctx context.Context, c *Console, api *client.Client, action string, body []byte) error {
	endpoint, err := api.Call(ctx, http.MethodPost, e.path()+"/"+action, body)
	if err != nil {
		return err
	}
	return c.result(e.JSON, endpoint, "%s is %s", endpoint.Get("id"), endpoint.Get("status"))
}

// sendFields makes a call with FIELD=VALUE arguments as its body, and shows the endpoint that is the answer.
func (f *Flags) sendFields(
	ctx context.Context, c *Console, api *client.Client, method, path string, fields []rawArgument,
) error {
	body, err := bodyOf(c, fields)
	if err != nil {
		return err
	}
	endpoint, err := api.Call(ctx, method, path, body)
	if err != nil {
		return err
	}
	return showEndpoint(c, f.JSON, endpoint)
}

func showEndpoint(c *Console, asJSON bool, e gjson.Result) error {
	if asJSON {
		return c.object(true, e)
	}
	out := c.aligned()
	for name, value := range e.ForEach {
		if name.Str == "ping" {
			writeCells(out, name.Str, strings.TrimSpace(describeAttempt(value)))
		} else {
			writeField(out, name.Str, value)
		}
	}
	err := out.Flush()
	if e.Get("secret").Exists() {
		c.note("Give the receiver the secret now: it is not shown again.")
	}
	if e.Get("status").Str == "pending" {
		c.note("It collects no events until its ping succeeds: hooklane endpoints enable %s", e.Get("id"))
	}
	return err
}

type getEndpoint struct{ oneEndpoint }

func (g *getEndpoint) Run(ctx context.Context, c *Console, api *client.Client) error {
	endpoint, err := api.Get(ctx, g.path())
	if err != nil {
		return err
	}
	return showEndpoint(c, g.JSON, endpoint)
}

type createEndpoint struct {
	URL    string        `arg:"" name:"url" help:"Where webhooks go. For a queue, write destination:=JSON or destination:@FILE in its place."`
	Fields []rawArgument `arg:"" optional:"" name:"field=value" help:"Its other fields."`
	TenantFlags
}

// Help is kong's hook for the text above the flags.
func (*createEndpoint) Help() string { return fieldsHelp }

func (n *createEndpoint) Run(ctx context.Context, c *Console, api *client.Client) error {
	place := n.URL
	if !strings.HasPrefix(fieldName(place), "destination") {
		place = "url=" + strings.TrimPrefix(place, "url=")
	}
	return n.sendFields(ctx, c, api, http.MethodPost, endpointsPath, append(n.Fields, rawArgument(place)))
}

type updateEndpoint struct {
	oneEndpoint
	Fields []rawArgument `arg:"" name:"field=value" help:"The fields to change."`
}

// Help is kong's hook for the text above the flags.
func (*updateEndpoint) Help() string { return fieldsHelp }

func (u *updateEndpoint) Run(ctx context.Context, c *Console, api *client.Client) error {
	return u.sendFields(ctx, c, api, http.MethodPatch, u.path(), u.Fields)
}

type deleteEndpoint struct{ oneEndpoint }

func (d *deleteEndpoint) Run(ctx context.Context, c *Console, api *client.Client) error {
	if _, err := api.Call(ctx, http.MethodDelete, d.path(), nil); err != nil {
		return err
	}
	return c.status(d.JSON, d.ID, "deleted")
}

type testEndpoint struct {
	oneEndpoint
	Type string `arg:"" default:"webhook.test" help:"The event type to send."`
}

func (t *testEndpoint) Run(ctx context.Context, c *Console, api *client.Client) error {
	attempt, err := api.Call(ctx, http.MethodPost, t.path()+"/test", []byte(`{"type":`+jsonscan.Quote(t.Type)+`}`))
	if err == nil {
		err = c.result(t.JSON, attempt, "%s", describeAttempt(attempt))
	}
	if err == nil && attempt.Get("status").Str != "succeeded" {
		err = errors.New("the test failed: the receiver must answer with a 2xx")
		if attempt.Get("status_code").Int() == 0 {
			err = errors.New("the test failed before the receiver could answer")
		}
	}
	return err
}

// describeAttempt says how an attempt went.
func describeAttempt(a gjson.Result) string {
	text := fmt.Sprintf("%-9s  %-8s %5d ms", textOf(a.Get("status")), column{fields: "status_code error"}.of(a),
		a.Get("duration_ms").Int())
	if said := (column{fields: "message location response_snippet"}).of(a); said != "-" {
		text += "  " + said
	}
	return text
}

// changeStatus is each command whose name is its route's.
type changeStatus struct{ oneEndpoint }

func (m *changeStatus) Run(ctx context.Context, c *Console, api *client.Client, line *kong.Context) error {
	return m.postStatus(ctx, c, api, line.Selected().Name, nil)
}

type enableEndpoint struct {
	oneEndpoint
	SkipPing bool `help:"Enable it with no ping. Takes the admin key or an operator key."`
}

func (e *enableEndpoint) Run(ctx context.Context, c *Console, api *client.Client) error {
	return e.postStatus(ctx, c, api, "enable", fmt.Appendf(nil, `{"verify":%t}`, !e.SkipPing))
}

type rotateSecret struct {
	oneEndpoint
	Fields []rawArgument `arg:"" optional:"" name:"field=value" help:"keep_old_for=1h, in place of 24h; secret=TEXT or secret@FILE, in place of a generated one."`
}

func (r *rotateSecret) Run(ctx context.Context, c *Console, api *client.Client) error {
	return r.sendFields(ctx, c, api, http.MethodPost, r.path()+"/rotate_secret", r.Fields)
}
