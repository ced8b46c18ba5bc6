package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/tidwall/gjson"
)

const endpointsPath = "/v1/webhook_endpoints"

// Endpoints holds the commands that look after single endpoints.
type Endpoints struct {
	List         listEndpoints  `cmd:"" help:"List endpoints, newest first."`
	Get          getEndpoint    `cmd:"" help:"Show an endpoint."`
	Create       createEndpoint `cmd:"" help:"Create an endpoint, ping it, and show its secret."`
	Update       updateEndpoint `cmd:"" help:"Change an endpoint's fields."`
	Delete       deleteEndpoint `cmd:"" help:"Delete an endpoint, and fail what waits for it."`
	Test         testEndpoint   `cmd:"" help:"Send a test webhook, and show the answer."`
	Pause        changeStatus   `cmd:"" help:"Stop sending, but keep collecting."`
	Resume       changeStatus   `cmd:"" help:"Send again after a pause."`
	Enable       enableEndpoint `cmd:"" help:"Ping a pending or disabled endpoint, and enable it."`
	Disable      changeStatus   `cmd:"" help:"Stop collecting, and fail what waits."`
	RotateSecret rotateSecret   `cmd:"" help:"Sign with a new secret beside the old one."`
}

type listEndpoints struct {
	Filters []string    `arg:"" optional:"" name:"filter" help:"status=paused, health=failing or external_id=NAME."`
	Client  TenantFlags `embed:""`
}

func (l *listEndpoints) Run(ctx context.Context, c *Console) error {
	api, err := l.Client.Client()
	if err != nil {
		return err
	}
	query := url.Values{}
	for _, filter := range l.Filters {
		name, value, found := strings.Cut(filter, "=")
		if !found {
			return fmt.Errorf("%q is not a filter: write status=…, health=… or external_id=…", filter)
		}
		query.Add(fieldName(name), value)
	}
	return c.table(l.Client.JSON, "endpoints", api.Rows(ctx, endpointsPath, query),
		column{"ID", "id"}, column{"TENANT", "tenant"}, column{"STATUS", "status"}, column{"HEALTH", "health"},
		column{"EVENTS", "events"}, column{"URL", "url destination.address"})
}

// oneEndpoint starts each command that names an endpoint.
type oneEndpoint struct {
	ID     id          `arg:"" help:"The endpoint's id."`
	Client TenantFlags `embed:""`
}

func (e *oneEndpoint) call(ctx context.Context, method, action string, body []byte) (gjson.Result, error) {
	return e.Client.call(ctx, method, e.ID.under(endpointsPath)+action, body)
}

// show makes a call that answers with the endpoint.
func (e *oneEndpoint) show(ctx context.Context, c *Console, method, action string, body []byte) error {
	endpoint, err := e.call(ctx, method, action, body)
	if err != nil {
		return err
	}
	return showEndpoint(c, e.Client.JSON, endpoint)
}

// changeStatus makes a call that changes the endpoint's status.
func (e *oneEndpoint) changeStatus(ctx context.Context, c *Console, action string, body []byte) error {
	endpoint, err := e.call(ctx, http.MethodPost, "/"+action, body)
	if err != nil {
		return err
	}
	return c.result(e.Client.JSON, endpoint, "%s is %s", endpoint.Get("id"), endpoint.Get("status"))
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

type getEndpoint struct {
	Endpoint oneEndpoint `embed:""`
}

func (g *getEndpoint) Run(ctx context.Context, c *Console) error {
	return g.Endpoint.show(ctx, c, http.MethodGet, "", nil)
}

type createEndpoint struct {
	URL    string        `arg:"" name:"url" help:"Where webhooks go. For a queue, write destination:=JSON or destination:@FILE in its place."`
	Fields []rawArgument `arg:"" optional:"" name:"field=value" help:"Its other fields."`
	Client TenantFlags   `embed:""`
}

// Help is kong's hook for the text above the flags.
func (*createEndpoint) Help() string { return fieldsHelp }

func (n *createEndpoint) Run(ctx context.Context, c *Console) error {
	place := n.URL
	if !strings.HasPrefix(fieldName(place), "destination") {
		place = "url=" + strings.TrimPrefix(place, "url=")
	}
	body, err := bodyOf(c, append(n.Fields, rawArgument(place)))
	if err != nil {
		return err
	}
	endpoint, err := n.Client.call(ctx, http.MethodPost, endpointsPath, body)
	if err != nil {
		return err
	}
	return showEndpoint(c, n.Client.JSON, endpoint)
}

type updateEndpoint struct {
	Endpoint oneEndpoint   `embed:""`
	Fields   []rawArgument `arg:"" name:"field=value" help:"The fields to change."`
}

// Help is kong's hook for the text above the flags.
func (*updateEndpoint) Help() string { return fieldsHelp }

func (u *updateEndpoint) Run(ctx context.Context, c *Console) error {
	body, err := bodyOf(c, u.Fields)
	if err != nil {
		return err
	}
	return u.Endpoint.show(ctx, c, http.MethodPatch, "", body)
}

type deleteEndpoint struct {
	Endpoint oneEndpoint `embed:""`
}

func (d *deleteEndpoint) Run(ctx context.Context, c *Console) error {
	if _, err := d.Endpoint.call(ctx, http.MethodDelete, "", nil); err != nil {
		return err
	}
	gone := gjson.Parse(`{"id":` + quote(string(d.Endpoint.ID)) + `,"status":"deleted"}`)
	return c.result(d.Endpoint.Client.JSON, gone, "%s is deleted", d.Endpoint.ID)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // no string fails
	return string(quoted)
}

type testEndpoint struct {
	Endpoint oneEndpoint `embed:""`
	Type     string      `arg:"" default:"webhook.test" help:"The event type to send."`
}

func (t *testEndpoint) Run(ctx context.Context, c *Console) error {
	attempt, err := t.Endpoint.call(ctx, http.MethodPost, "/test", []byte(`{"type":`+quote(t.Type)+`}`))
	if err == nil {
		err = c.result(t.Endpoint.Client.JSON, attempt, "%s", describeAttempt(attempt))
	}
	if err == nil && attempt.Get("status").Str != "succeeded" {
		err = errors.New("the test failed: the receiver must answer with a 2xx")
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
type changeStatus struct {
	Endpoint oneEndpoint `embed:""`
}

func (m *changeStatus) Run(ctx context.Context, c *Console, line *kong.Context) error {
	return m.Endpoint.changeStatus(ctx, c, line.Selected().Name, nil)
}

type enableEndpoint struct {
	Endpoint oneEndpoint `embed:""`
	SkipPing bool        `help:"Enable it with no ping. Takes the admin key."`
}

func (e *enableEndpoint) Run(ctx context.Context, c *Console) error {
	return e.Endpoint.changeStatus(ctx, c, "enable", fmt.Appendf(nil, `{"verify":%t}`, !e.SkipPing))
}

type rotateSecret struct {
	Endpoint oneEndpoint   `embed:""`
	Fields   []rawArgument `arg:"" optional:"" name:"field=value" help:"keep_old_for=1h, in place of 24h; secret=TEXT or secret@FILE, in place of a generated one."`
}

func (r *rotateSecret) Run(ctx context.Context, c *Console) error {
	body, err := bodyOf(c, r.Fields)
	if err != nil {
		return err
	}
	return r.Endpoint.show(ctx, c, http.MethodPost, "/rotate_secret", body)
}
