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
func (s *Stage) CallQuietly(ctx context.Context, stop <-chan struct{}) {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	const template = `{"url":%q,"ca_certificate":%q,"events":["never.sent"]}`
	settings := fmt.Sprintf(template, s.receiver.url(s.Tenants, quietPath), s.receiver.rootPEM)
	for {
		select {
		case <-stop:
			return
		case <-time.After(quietInterval):
		}
		created := s.callQuietly(ctx, client, post(endpointsPath, quietTenant, settings))
		if status := created.Get("status").Str; created.Exists() && status != "enabled" {
			s.RefuseQuiet(fmt.Errorf("a new endpoint is %s: %s", status, created.Get("pending_reason")))
		}
		s.callQuietly(ctx, client, post("/v1/events", quietTenant, `{"type":"order.paid","data":1}`))
		s.callQuietly(ctx, client, get(endpointsPath, quietTenant))
		if created.Exists() {
			path := endpointsPath + "/" + created.Get("id").Str
			s.callQuietly(ctx, client, call{method: http.MethodDelete, path: path, tenant: quietTenant})
		}
	}
}

func (s *Stage) callQuietly(ctx context.Context, client *http.Client, c call) gjson.Result {
	began := time.Now()
	body, err := s.succeed(ctx, client, c)
	s.note(func(r *Result) { r.QuietCallTimes = append(r.QuietCallTimes, time.Since(began)) })
	if err != nil {
		s.RefuseQuiet(err)
		return gjson.Result{}
	}
	return body
}

// RefuseQuiet counts a quiet tenant's call that failed, unless the case kills the service.
func (s *Stage) RefuseQuiet(err error) {
	if s.Crashes {
		return
	}
	s.note(func(r *Result) {
		r.QuietRefusals++
		if r.QuietRefusals == 1 {
			s.Logger.Warn("a quiet tenant's call failed", "error", err)
		}
	})
}
