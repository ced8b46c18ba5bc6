package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
	"hooklane/loadtest/traffic"
)

const rowsPerImport = 250

// Policy holds the settings that a scenario gives its endpoints.
type Policy struct {
	// MaxConcurrency, if set, also becomes the tenant's ceiling.
	MaxConcurrency int    `json:"max_concurrency,omitempty"`
	Ordering       string `json:"ordering,omitempty"`
	Retry          Retry  `json:"retry,omitzero"`

	Signature   model.Scheme   `json:"signature,omitempty"`
	Version     string         `json:"api_version,omitempty"`
	Fields      []string       `json:"fields,omitempty"`
	Filter      string         `json:"filter,omitempty"`
	Payload     string         `json:"payload,omitempty"`
	Template    string         `json:"template,omitempty"`
	Batch       model.Batching `json:"batch,omitzero"`
	CA          string         `json:"ca_certificate,omitempty"`
	Destination *Destination   `json:"destination,omitempty"` // in place of a farm's URL
}

// Destination is a queue, as the API takes it.
type Destination struct {
	Type        model.DestinationType `json:"type"`
	Brokers     []string              `json:"brokers,omitempty"`
	TLS         *bool                 `json:"tls,omitempty"`
	Topic       string                `json:"topic,omitempty"`
	QueueURL    string                `json:"queue_url,omitempty"`
	ServiceURL  string                `json:"service_url,omitempty"`
	Region      string                `json:"region,omitempty"`
	Credentials map[string]string     `json:"credentials,omitempty"`
}

// Retry is an endpoint's own schedule, of equal waits.
type Retry struct {
	MaxRetries int            `json:"max_retries"`
	Wait       model.Duration `json:"initial_delay"`
	Factor     int            `json:"factor"`
}

// Endpoint is one of the farms'.
type Endpoint struct {
	Number int
	Tenant int // the number of its tenant's first endpoint
	Secret string
	Policy
}

// Row is an endpoint as the import takes it.
type Row struct {
	Tenant     string   `json:"tenant"`
	ExternalID string   `json:"external_id"`
	URL        string   `json:"url,omitempty"`
	Events     []string `json:"events,omitempty"`
	Secret     string   `json:"secret,omitempty"`
	Status     string   `json:"status,omitempty"`
	Policy
}

// CreateEndpoints creates endpoints of the farms.
func (r *Rig) CreateEndpoints(ctx context.Context, endpoints []Endpoint) error {
	var rows []Row
	for _, e := range endpoints {
		site := r.Farms.Of(e.Number)
		row := Row{
			Tenant: r.Tenants.Of(e.Tenant), ExternalID: strconv.Itoa(e.Number), URL: site.URL(e.Number),
			Events: []string{traffic.EventType}, Secret: e.Secret, Policy: e.Policy,
		}
		if e.Destination != nil {
			row.URL = ""
		}
		if e.Signature != "" { // which the farms cannot check
			row.Secret = e.Signature.NewSecret()
		}
		if r.config.Target != "" { // whose nodes were not started with the farm's authority
			row.CA = string(site.RootPEM)
			if e.Number == e.Tenant {
				r.tenants = append(r.tenants, row.Tenant)
			}
		}
		if e.MaxConcurrency > 0 {
			if err := r.SetLimit(ctx, row.Tenant, "max_concurrency_ceiling", e.MaxConcurrency); err != nil {
				return err
			}
		}
		rows = append(rows, row)
	}
	ids, err := r.Import(ctx, rows)
	for i, id := range ids {
		r.endpointIDs[endpoints[i].Number] = id
	}
	return err
}

// EndpointID returns the id of an endpoint that CreateEndpoints has made.
func (r *Rig) EndpointID(number int) string { return r.endpointIDs[number] }

// SetLimit changes one of a tenant's limits.
func (r *Rig) SetLimit(ctx context.Context, tenant, name string, value int) error {
	body := fmt.Appendf(nil, `{%q:%d}`, name, value)
	_, err := r.callAPI(ctx, http.MethodPatch, "/v1/tenants/"+tenant, body)
	return err
}

// Import creates endpoints without a ping, and returns their ids.
func (r *Rig) Import(ctx context.Context, rows []Row) (ids []string, err error) {
	for some := range slices.Chunk(rows, rowsPerImport) {
		var lines []string
		for _, row := range some {
			line, _ := json.Marshal(row) // strings and numbers always encode
			lines = append(lines, string(line))
		}
		body, _ := json.Marshal(map[string][]string{"rows": lines})
		report, err := r.callAPI(ctx, http.MethodPost, "/v1/endpoint_import", body)
		if err != nil {
			return nil, err
		}
		for _, row := range gjson.GetBytes(report, "rows").Array() {
			if message := row.Get("message").Str; message != "" {
				return nil, fmt.Errorf("an endpoint was refused: %s", message)
			}
			ids = append(ids, row.Get("id").Str)
		}
	}
	if len(ids) != len(rows) {
		return nil, fmt.Errorf("the import reported %d of %d endpoints", len(ids), len(rows))
	}
	return ids, nil
}
