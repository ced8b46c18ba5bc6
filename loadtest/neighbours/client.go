package neighbours

import (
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
}

func post(path, tenant string, body ...string) call { return call{http.MethodPost, path, tenant, body} }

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

func (s *Stage) request(ctx context.Context, c call, body io.Reader) (*http.Request, error) {
	api, key := s.Rig.API()
	request, err := http.NewRequestWithContext(ctx, c.method, api+c.path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	if c.tenant != "" {
		request.Header.Set("Hooklane-Tenant", c.tenant)
	}
	return request, nil
}

func (s *Stage) try(ctx context.Context, client *http.Client, c call) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	sent, bytes := c.open()
	if bytes == 0 {
		sent = http.NoBody
	}
	request, err := s.request(ctx, c, sent)
	if err != nil {
		return answer{}, err
	}
	request.ContentLength = bytes
	response, err := client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, gjson.ParseBytes(body)}, err
}

// succeed makes a call, and returns an error unless the answer is a 2xx.
func (s *Stage) succeed(ctx context.Context, client *http.Client, c call) (gjson.Result, error) {
	a, err := s.try(ctx, client, c)
	if err == nil && !a.ok() {
		err = fmt.Errorf("%s %s gave %d: %.300s", c.method, c.path, a.status, a.body.Raw)
	}
	return a.body, err
}

// mustCall makes a call whose failure ends the run.
func (s *Stage) mustCall(ctx context.Context, c call) gjson.Result {
	body, err := s.succeed(ctx, s.client, c)
	s.Must(err)
	return body
}

// push makes one of the neighbours' calls, and notes how it was refused, if it was.
func (s *Stage) push(ctx context.Context, c call) answer {
	a, err := s.try(ctx, s.client, c)
	s.note(func(r *Result) {
		switch {
		case a.ok(), ctx.Err() != nil, err != nil && s.Crashes:
		case a.limit() != "":
			r.Limits[a.limit()]++
		default:
			r.Unexplained++
			if r.Unexplained == 1 {
				s.Logger.Warn("a neighbour's call failed", "path", c.path, "status", a.status, "answer", a.body.Raw,
					"error", err)
			}
		}
	})
	return a
}

// insist repeats a call until it succeeds.
func (s *Stage) insist(ctx context.Context, c call) {
	const pause = 250 * time.Millisecond // less than Retry-After asks for
	s.await(ctx, c.path+" to be accepted", pause, 10*s.StallTimeout, func() bool { return s.push(ctx, c).ok() })
}
