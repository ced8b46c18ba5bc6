package neighbours

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	endpointsPath = "/v1/webhook_endpoints"
	batchPath     = "/v1/events/batch"
)

// call is a request that a platform passes on for a tenant, with the admin key.
type call struct {
	method, path, tenant string
	body                 []string // in parts, so that a flood's events can share their data
	key                  string   // in place of the admin key
	contentType          string
}

func post(path, tenant string, body ...string) call {
	return call{method: http.MethodPost, path: path, tenant: tenant, body: body}
}

func get(path, tenant string) call { return call{method: http.MethodGet, path: path, tenant: tenant} }

func (c call) open() (body io.Reader, bytes int64) {
	var parts []io.Reader
	for _, part := range c.body {
		parts = append(parts, strings.NewReader(part))
		bytes += int64(len(part))
	}
	return io.MultiReader(parts...), bytes
}

type answer struct {
	status int
	body   gjson.Result
}

func (a answer) ok() bool { return a.status/100 == 2 }

// limit returns the one that a 429 names.
func (a answer) limit() string {
	if a.status != http.StatusTooManyRequests {
		return ""
	}
	return a.body.Get("error.details.limit").Str
}

// start sends a call with a body of the given length, or -1 if that is unknown. It leaves the response unread.
func (d *Driver) start(
	ctx context.Context, client *http.Client, c call, body io.Reader, length int64,
) (*http.Response, error) {
	api, adminKey := d.Rig.API()
	request, err := http.NewRequestWithContext(ctx, c.method, api+c.path, body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = length
	request.Header.Set("Authorization", "Bearer "+cmp.Or(c.key, adminKey))
	if c.tenant != "" {
		request.Header.Set("Hooklane-Tenant", c.tenant)
	}
	if c.contentType != "" {
		request.Header.Set("Content-Type", c.contentType)
	}
	return client.Do(request)
}

func (d *Driver) try(ctx context.Context, client *http.Client, c call) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	sent, bytes := c.open()
	if bytes == 0 {
		sent = http.NoBody
	}
	response, err := d.start(ctx, client, c, sent, bytes)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, gjson.ParseBytes(body)}, err
}

// succeed makes a call, and returns an error unless the answer is a 2xx.
func (d *Driver) succeed(ctx context.Context, client *http.Client, c call) (gjson.Result, error) {
	a, err := d.try(ctx, client, c)
	if err == nil && !a.ok() {
		err = fmt.Errorf("%s %s gave %d: %.300s", c.method, c.path, a.status, a.body.Raw)
	}
	return a.body, err
}

// mustCall makes a call whose failure ends the run.
func (d *Driver) mustCall(ctx context.Context, c call) gjson.Result {
	body, err := d.succeed(ctx, d.client, c)
	d.Must(err)
	return body
}

// callAsNeighbour makes one of the neighbours' calls, and notes how it was refused, if it was.
func (d *Driver) callAsNeighbour(ctx context.Context, c call) answer {
	a, err := d.try(ctx, d.client, c)
	d.updateResult(func(r *Result) {
		switch {
		case a.ok(), ctx.Err() != nil, err != nil && d.Crashes:
		case a.limit() != "":
			r.Limits[a.limit()]++
		default:
			r.Unexplained++
			if r.Unexplained == 1 {
				d.Logger.Warn("a neighbour's call failed", "path", c.path, "status", a.status, "answer", a.body.Raw,
					"error", err)
			}
		}
	})
	return a
}

// callUntilAccepted repeats a call until it succeeds.
func (d *Driver) callUntilAccepted(ctx context.Context, c call) {
	const pause = 250 * time.Millisecond // less than Retry-After asks for
	d.await(ctx, c.path+" to be accepted", pause, 10*d.StallTimeout, func() bool { return d.callAsNeighbour(ctx, c).ok() })
}
