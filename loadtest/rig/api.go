package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"hooklane/internal/stream"
	"hooklane/loadtest/traffic"
)

// MaxCalls is how many calls of CreateEndpoint are worth making at once.
const MaxCalls = 32

const (
	callTimeout    = 30 * time.Second
	maxAnswerBytes = 64 << 20
)

// Policy holds the settings that a scenario gives its endpoints.
type Policy struct {
	// MaxConcurrency, if set, also becomes the tenant's ceiling.
	MaxConcurrency int    `json:"max_concurrency,omitempty"`
	Ordering       string `json:"ordering,omitempty"`
}

// CreateEndpoint registers one of the farm's endpoints under a tenant of its
// own, and returns its secret. It is safe for concurrent use.
func (r *Rig) CreateEndpoint(ctx context.Context, endpoint int, p Policy) (secret string, err error) {
	api, tenant := r.api.Load().api, traffic.Tenant(endpoint)
	if p.MaxConcurrency > 0 {
		ceiling := fmt.Appendf(nil, `{"max_concurrency_ceiling":%d}`, p.MaxConcurrency)
		if _, err := r.call(ctx, http.MethodPatch, api+"/v1/tenants/"+tenant, "", ceiling); err != nil {
			return "", err
		}
	}
	body, err := json.Marshal(struct {
		URL    string   `json:"url"`
		Events []string `json:"events"`
		Verify bool     `json:"verify"`
		Policy
	}{URL: r.Farm.URL(endpoint), Events: []string{traffic.EventType}, Policy: p})
	if err != nil {
		return "", err
	}
	if body, err = r.call(ctx, http.MethodPost, api+"/v1/webhook_endpoints", tenant, body); err != nil {
		return "", err
	}
	var created struct{ Secret string }
	err = json.Unmarshal(body, &created)
	return created.Secret, err
}

// Publish is a traffic.Publish.
func (r *Rig) Publish(ctx context.Context, batch []stream.Record) error {
	if r.cluster != nil {
		return r.cluster.produce(ctx, batch)
	}
	r.batch = append(r.batch[:0], `{"events":[`...)
	for _, record := range batch {
		r.batch = append(append(r.batch, record.Value...), ',')
	}
	r.batch = append(r.batch[:len(r.batch)-1], "]}"...)
	_, err := r.call(ctx, http.MethodPost, r.api.Load().api+"/v1/events/batch", "", r.batch)
	if err != nil {
		r.batch = nil // the transport may still be reading it
	}
	return err
}

func (r *Rig) call(ctx context.Context, method, url, tenant string, body []byte) ([]byte, error) {
	return r.request(ctx, callTimeout, method, url, tenant, body)
}

// request returns the body of a 2xx. A 4xx other than 429 is a traffic.ErrRefused.
func (r *Rig) request(ctx context.Context, timeout time.Duration, method, url, tenant string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.adminKey)
	request.Header.Set("Content-Type", "application/json")
	if tenant != "" {
		request.Header.Set("Hooklane-Tenant", tenant)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode/100 == 2 {
		return answer, err
	}
	cause := errors.New("failed")
	if response.StatusCode/100 == 4 && response.StatusCode != http.StatusTooManyRequests {
		cause = traffic.ErrRefused
	}
	return nil, fmt.Errorf("%s %s %w with %s: %.500s", method, request.URL.Path, cause, response.Status, bytes.TrimSpace(answer))
}
