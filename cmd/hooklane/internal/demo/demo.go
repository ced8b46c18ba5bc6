// Package demo gives a running Hooklane something to do: a sample tenant with a
// healthy, a flaky and a dead receiver, and a trickle of events. It uses only
// the public API, and its receivers listen on loopback.
package demo

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

const (
	tenant        = "acme"
	eventInterval = 3 * time.Second
)

// Config says which Hooklane to drive.
type Config struct {
	API, Ops string // base URLs
	AdminKey string
	ShownKey string // what stands for AdminKey in the printed commands
	DataDir  string
	Out      io.Writer
}

type demo struct {
	Config
	out    *log.Logger // for its lock
	client http.Client
}

// Run returns nil when ctx ends, or the first thing that went wrong.
func Run(ctx context.Context, c Config) error {
	d := &demo{Config: c, out: log.New(c.Out, "", 0), client: http.Client{Transport: &http.Transport{}}}
	defer d.client.CloseIdleConnections()
	if err := d.run(ctx); ctx.Err() == nil {
		return fmt.Errorf("demo: %w", err)
	}
	return nil
}

func (d *demo) run(ctx context.Context) error {
	secret := model.NewSecret()
	receivers, err := startReceivers(secret, d.out)
	if err != nil {
		return err
	}
	defer receivers.close()
	types := []string{"order.created", "order.paid", "order.shipped"}
	for _, name := range types {
		definition := fmt.Sprintf(eventType, name, strings.TrimPrefix(name, "order."))
		if _, err := d.post(ctx, "/v1/event_types", definition); err != nil {
			return err
		}
	}
	for _, name := range []string{healthy, flaky, dead} {
		settings := fmt.Sprintf(endpoint, receivers.url+"/"+name, name, secret.String(), name == healthy)
		if _, err := d.post(ctx, "/v1/webhook_endpoints", settings); err != nil {
			return err
		}
	}
	link, err := d.post(ctx, "/v1/tenants/"+tenant+"/portal_link", `{"expires_in":"24h"}`)
	if err != nil {
		return err
	}
	d.out.Printf(welcome, tenant, d.API, d.Ops, d.ShownKey, d.DataDir, link.Get("url").Str)

	for n := 0; ; n++ {
		event := fmt.Sprintf(`{"type":%q,"data":{"order":"A-%d"}}`, types[n%len(types)], 1+n/len(types))
		if _, err := d.post(ctx, "/v1/events", event); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(eventInterval):
		}
	}
}

const welcome = `
This is a demo. Unlike a real Hooklane it sends to 127.0.0.1 and ::1, and over
plain HTTP, so that "hooklane listen" works. It listens on loopback only. Its data
dir is %[5]s, which it deletes when it stops.

The tenant %[1]q has a healthy, a flaky and a dead endpoint.

Open its portal:
  %[6]s

Open the operator's view (the admin key is %[4]s), the API's description and the metrics:
  %[2]s/portal/operator
  %[2]s/openapi.json
  %[3]s/metrics

See the endpoints and their health:
  curl %[2]s/v1/webhook_endpoints -H "Authorization: Bearer %[4]s" -H "Hooklane-Tenant: %[1]s"

Send an event of your own:
  curl %[2]s/v1/events -H "Authorization: Bearer %[4]s" -H "Hooklane-Tenant: %[1]s" -H "Content-Type: application/json" -d '{"type":"hello.world","data":{"from":"me"}}'

What the receivers get follows. Ctrl-C stops the demo.

`

const eventType = `{"name":%q,"description":"An order has been %s.","versions":[
	{"api_version":"2026-01-01","example":{"order_id":"A-17"}},
	{"api_version":"2026-06-01","example":{"order":"A-17"},"steps":[{"op":"rename","path":"order","to":"order_id"}],
	 "schema":{"type":"object","required":["order"],"properties":{"order":{"type":"string"}}}}]}`

const endpoint = `{"url":%q,"events":["*"],"description":"A %s receiver","secret":%q,"verify":%t}`

func (d *demo) post(ctx context.Context, path, body string) (none gjson.Result, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.API+path, strings.NewReader(body))
	if err != nil {
		return none, err
	}
	req.Header.Set("Authorization", "Bearer "+d.AdminKey)
	req.Header.Set("Hooklane-Tenant", tenant)
	req.Header.Set("Content-Type", "application/json")
	resp, err := d.client.Do(req)
	if err != nil {
		return none, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		return none, fmt.Errorf("POST %s: %s: %s", path, resp.Status, answer)
	}
	return gjson.ParseBytes(answer), err
}
