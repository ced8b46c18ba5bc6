package rig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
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
	return r.GetAs(ctx, Caller{Tenant: tenant}, path)
}

// Caller is who makes a call. The zero value is the admin, for no tenant.
type Caller struct{ Key, Tenant string }

// GetAs returns the answer to a GET of the API, or of the portal after SignIn.
func (r *Rig) GetAs(ctx context.Context, by Caller, path string) ([]byte, error) {
	return r.requestAs(ctx, by, callTimeout, http.MethodGet, r.api.Load().api+path, nil)
}

// SignIn signs the admin in to the portal. No other call may run beside it.
func (r *Rig) SignIn(ctx context.Context) error {
	form := strings.NewReader(url.Values{"key": {r.adminKey}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.api.Load().api+"/portal/operator/sign-in", form)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.client.Jar, _ = cookiejar.New(nil) // which never fails
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close() // after a refusal, each page is a redirect and so an error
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
	return r.requestAs(ctx, Caller{}, timeout, method, url, body)
}

func (r *Rig) requestAs(ctx context.Context, by Caller, timeout time.Duration, method, url string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if strings.Contains(request.URL.Path, "/v1/") {
		request.Header.Set("Authorization", "Bearer "+cmp.Or(by.Key, r.adminKey))
	}
	if by.Tenant != "" {
		request.Header.Set("Hooklane-Tenant", by.Tenant)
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
