package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"hooklane/loadtest/traffic"
)

const (
	maxCalls       = 32 // that are worth making at once
	callTimeout    = 30 * time.Second
	maxAnswerBytes = 64 << 20
)

// API returns where that is now, and its admin key.
func (r *Rig) API() (url, adminKey string) { return r.api.Load().api, r.adminKey }

// Call makes a call of the API as the admin.
func (r *Rig) Call(ctx context.Context, method, path, body string) error {
	_, err := r.callAPI(ctx, method, path, []byte(body))
	return err
}

// Post returns the answer to a POST of the API, as the admin.
func (r *Rig) Post(ctx context.Context, path, body string) ([]byte, error) {
	return r.callAPI(ctx, http.MethodPost, path, []byte(body))
}

// Get returns the answer to a GET of the API, as the admin. It acts for a tenant, unless that is empty.
func (r *Rig) Get(ctx context.Context, tenant, path string) ([]byte, error) {
	return r.requestFor(ctx, tenant, callTimeout, http.MethodGet, r.api.Load().api+path, nil)
}

// callAPI is request for a path of the API.
func (r *Rig) callAPI(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	return r.request(ctx, callTimeout, method, r.api.Load().api+path, body)
}

// callOps gets a path from a server's ops port.
func (r *Rig) callOps(ctx context.Context, s *server, path string) ([]byte, error) {
	return r.request(ctx, callTimeout, http.MethodGet, s.ops+path, nil)
}

// request returns the body of a 2xx. A 4xx other than 429 is a traffic.ErrRefused.
func (r *Rig) request(ctx context.Context, timeout time.Duration, method, url string, body []byte) ([]byte, error) {
	return r.requestFor(ctx, "", timeout, method, url, body)
}

func (r *Rig) requestFor(ctx context.Context, tenant string, timeout time.Duration, method, url string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if strings.Contains(request.URL.Path, "/v1/") {
		request.Header.Set("Authorization", "Bearer "+r.adminKey)
	}
	if tenant != "" {
		request.Header.Set("Hooklane-Tenant", tenant)
	}
	request.Header.Set("Content-Type", "application/json")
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
	return nil, fmt.Errorf("%s %s %w with %s: %.500s", method, request.URL.Path, cause, response.Status,
		bytes.TrimSpace(answer))
}

// HasBrokers reports whether the run uses Kafka, and not one process's own stream.
func (r *Rig) HasBrokers() bool { return r.cluster != nil }
