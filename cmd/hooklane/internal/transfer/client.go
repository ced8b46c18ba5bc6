// Package transfer moves endpoints between JSON Lines and a running API.
package transfer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	rowsPerCall = 250
	callTimeout = time.Minute
)

// Client calls the API as the admin.
type Client struct {
	API      string
	AdminKey string
	Tenant   string // empty: all
}

func call[Answer any](ctx context.Context, c *Client, method, path string, body []byte) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.API+path, bytes.NewReader(body))
	if err != nil || request.URL.Host == "" {
		return answer, fmt.Errorf("--api must be a URL such as http://127.0.0.1:8080, not %q", c.API)
	}
	if request.Header.Set("Authorization", "Bearer "+c.AdminKey); c.Tenant != "" {
		request.Header.Set("Hooklane-Tenant", c.Tenant)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var problem struct{ Error struct{ Message string } }
		_ = json.NewDecoder(response.Body).Decode(&problem) // a proxy's page has none
		return answer, fmt.Errorf("the API answered %s: %s", response.Status, problem.Error.Message)
	}
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}

// Export writes every endpoint, and tells wrote of each few.
func (c *Client) Export(ctx context.Context, out io.Writer, wrote func(rows int)) error {
	type page struct {
		Data []json.RawMessage
		Next string `json:"next_cursor"`
	}
	for cursor := ""; ; {
		p, err := call[page](ctx, c, http.MethodGet, fmt.Sprintf("/v1/endpoint_export?limit=%d&cursor=%s", rowsPerCall, url.QueryEscape(cursor)), nil)
		if err != nil {
			return err
		}
		var lines []byte
		for _, row := range p.Data {
			lines = append(append(lines, row...), '\n')
		}
		if _, err := out.Write(lines); err != nil {
			return err
		}
		wrote(len(p.Data))
		if cursor = p.Next; cursor == "" {
			return nil
		}
	}
}
