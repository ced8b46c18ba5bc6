package unwrap

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const maxAnswerBytes = 64 << 10

// Vault says how to reach a key of a transit engine.
type Vault struct {
	Address   string
	Token     string // empty behind a Vault Proxy that adds its own
	Namespace string
	Mount     string
	Key       string
	TLS       *tls.Config
}

func (v Vault) decrypt(ctx context.Context, wrapped string) ([]byte, error) {
	path := strings.Trim(v.Mount, "/") + "/decrypt/" + v.Key
	req, err := v.request(ctx, path, wrapped)
	if err != nil {
		return nil, err
	}
	client := http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: v.TLS, DisableKeepAlives: true},
		// A redirect would carry the token to wherever it led.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Vault: %w", err)
	}
	defer resp.Body.Close()
	var answer struct {
		Data   struct{ Plaintext []byte }
		Errors []string
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, maxAnswerBytes)).Decode(&answer)
	if err == nil && resp.StatusCode == http.StatusOK && answer.Data.Plaintext != nil {
		return answer.Data.Plaintext, nil
	}
	said := strings.Join(strings.Fields(strings.Join(answer.Errors, "; ")), " ")
	return nil, fmt.Errorf("%s answered %s to %s (%q): %s", req.URL.Host, resp.Status, path, said, v.advice(resp.StatusCode))
}

func (v Vault) request(ctx context.Context, path, wrapped string) (*http.Request, error) {
	address, err := url.JoinPath(v.Address, "v1", path)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(map[string]string{"ciphertext": wrapped})
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{
		"Content-Type": "application/json", "X-Vault-Request": "true", "X-Vault-Token": v.Token,
		"X-Vault-Namespace": v.Namespace,
	} {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	return req, nil
}

func (v Vault) advice(status int) string {
	switch {
	case status == http.StatusForbidden && v.Token == "":
		return "set --vault-token or --vault-token-file"
	case status == http.StatusForbidden:
		return "the token must be current, and have update on that path"
	case status == http.StatusBadRequest:
		return "--vault-key must name the key that wrapped it, and the ciphertext must be whole"
	case status == http.StatusNotFound:
		return "check --vault-mount and --vault-namespace"
	case status >= http.StatusInternalServerError:
		return "Vault must be unsealed and in service"
	}
	return "--vault-addr must lead to Vault's active node, or to one that forwards to it"
}
