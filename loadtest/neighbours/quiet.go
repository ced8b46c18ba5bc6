package neighbours

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

const (
	quietTenant   = "newcomer"
	quietInterval = 200 * time.Millisecond
)

// CallQuietly plays a tenant who comes on a new connection each time, until stop is closed. It makes an endpoint,
// whose ping must pass, publishes an event, lists its endpoints and deletes the one.
func (d *Driver) CallQuietly(ctx context.Context, stop <-chan struct{}) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	const template = `{"url":%q,"ca_certificate":%q,"events":["never.sent"]}`
	settings := fmt.Sprintf(template, d.receiver.url(d.Tenants, quietPath), d.receiver.rootPEM)
	for {
		select {
		case <-stop:
			return
		case <-time.After(quietInterval):
		}
		created := d.callQuietly(ctx, client, post(endpointsPath, quietTenant, settings))
		if status := created.Get("status").Str; created.Exists() && status != "enabled" {
			d.CountQuietFailure(fmt.Errorf("a new endpoint is %s: %s", status, created.Get("pending_reason")))
		}
		d.callQuietly(ctx, client, post("/v1/events", quietTenant, `{"type":"order.paid","data":1}`))
		d.callQuietly(ctx, client, get(endpointsPath, quietTenant))
		if created.Exists() {
			path := endpointsPath + "/" + created.Get("id").Str
			d.callQuietly(ctx, client, call{method: http.MethodDelete, path: path, tenant: quietTenant})
		}
	}
}

func (d *Driver) callQuietly(ctx context.Context, client *http.Client, c call) gjson.Result {
	began := time.Now()
	body, err := d.succeed(ctx, client, c)
	d.updateResult(func(r *Result) { r.QuietCallTimes = append(r.QuietCallTimes, time.Since(began)) })
	if err != nil {
		d.CountQuietFailure(err)
		return gjson.Result{}
	}
	return body
}

// CountQuietFailure counts a quiet tenant's call that failed, unless the case kills the service.
func (d *Driver) CountQuietFailure(err error) {
	if d.Crashes {
		return
	}
	d.updateResult(func(r *Result) {
		r.QuietRefusals++
		if r.QuietRefusals == 1 {
			d.Logger.Warn("a quiet tenant's call failed", "error", err)
		}
	})
}
