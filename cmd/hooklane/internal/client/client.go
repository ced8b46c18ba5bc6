// Package client calls a running API, and words its refusals for a command line.
package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/task"
)

const (
	// PageRows is the most that a page of a list holds.
	PageRows = 250

	callTimeout    = time.Minute
	maxAnswerBytes = 128 << 20
	maxRetries     = 3
)

// Client acts with the admin key, an operator key or a tenant's.
type Client struct {
	API    string // with no slash at its end
	Key    string
	Tenant string // empty: all that the key may see
}

// Call returns the answer to a call that succeeded: a JSON object, or nothing. A read waits out a rate limit.
func (c *Client) Call(ctx context.Context, method, path string, body []byte) (gjson.Result, error) {
	for retries := 0; ; retries++ {
		answer, err := c.call(ctx, method, path, body)
		e, refused := errors.AsType[*Error](err)
		if !refused || e.Status != http.StatusTooManyRequests || method != http.MethodGet || retries == maxRetries {
			return answer, err
		}
		if err := task.Sleep(ctx, min(e.retryAfter, callTimeout)); err != nil {
			return answer, err
		}
	}
}

// Get is Call with no body.
func (c *Client) Get(ctx context.Context, path string) (gjson.Result, error) {
	return c.Call(ctx, http.MethodGet, path, nil)
}

func (c *Client) call(ctx context.Context, method, path string, body []byte) (none gjson.Result, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, c.API+path, bytes.NewReader(body))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return none, fmt.Errorf("--api must be a URL such as http://127.0.0.1:8080, not %q", c.API)
	}
	request.Header.Set("Authorization", "Bearer "+c.Key)
	if c.Tenant != "" {
		request.Header.Set("Hooklane-Tenant", c.Tenant)
	}
	// A redirect would turn a POST into a GET, which succeeds and does nothing.
	caller := http.Client{Timeout: callTimeout, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
	response, err := caller.Do(request)
	if err != nil {
		return none, unanswered(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return none, unanswered(err)
	}
	answer := gjson.ParseBytes(bytes.TrimSpace(text))
	if response.StatusCode == http.StatusNoContent ||
		response.StatusCode/100 == 2 && answer.IsObject() && gjson.ValidBytes(text) {
		return answer, nil
	}
	return none, refusal(response, answer)
}

// Rows goes through every page of a list. An error is the last that it yields.
func (c *Client) Rows(ctx context.Context, path string, filters url.Values) iter.Seq2[gjson.Result, error] {
	return func(yield func(gjson.Result, error) bool) {
		query := url.Values{"limit": {strconv.Itoa(PageRows)}}
		maps.Copy(query, filters)
		for more := true; more; more = query.Get("cursor") != "" {
			page, err := c.Get(ctx, path+"?"+query.Encode())
			if err != nil {
				yield(page, err)
				return
			}
			for _, row := range page.Get("data").ForEach {
				if !yield(row, nil) {
					return
				}
			}
			query.Set("cursor", page.Get("next_cursor").Str)
		}
	}
}
