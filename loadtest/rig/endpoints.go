package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/loadtest/traffic"
)

const rowsPerImport = 250

// Policy holds the settings that a scenario gives its endpoints.
type Policy struct {
	// MaxConcurrency, if set, also becomes the tenant's ceiling.
	MaxConcurrency int    `json:"max_concurrency,omitempty"`
	Ordering       string `json:"ordering,omitempty"`
	Retry          Retry  `json:"retry,omitzero"`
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

// CreateEndpoints imports endpoints, which sends no ping.
func (r *Rig) CreateEndpoints(ctx context.Context, endpoints []Endpoint) error {
	for some := range slices.Chunk(endpoints, rowsPerImport) {
		var rows []string
		for _, e := range some {
			row, err := r.prepareImport(ctx, e)
			if err != nil {
				return err
			}
			rows = append(rows, string(row))
		}
		if err := r.importRows(ctx, rows); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rig) prepareImport(ctx context.Context, e Endpoint) (row []byte, err error) {
	tenant, site := r.Tenants.Of(e.Tenant), r.Farms.Of(e.Number)
	var ca string
	if r.config.Target != "" { // whose nodes were not started with the farm's authority
		ca = string(site.RootPEM)
		if e.Number == e.Tenant {
			r.tenants = append(r.tenants, tenant)
		}
	}
	if e.MaxConcurrency > 0 {
		ceiling := fmt.Appendf(nil, `{"max_concurrency_ceiling":%d}`, e.MaxConcurrency)
		if _, err := r.call(ctx, http.MethodPatch, r.api.Load().api+"/v1/tenants/"+tenant, ceiling); err != nil {
			return nil, err
		}
	}
	return json.Marshal(struct {
		Tenant     string   `json:"tenant"`
		ExternalID string   `json:"external_id"`
		URL        string   `json:"url"`
		Events     []string `json:"events"`
		Secret     string   `json:"secret"`
		CA         string   `json:"ca_certificate,omitempty"`
		Policy
	}{tenant, strconv.Itoa(e.Number), site.URL(e.Number), []string{traffic.EventType}, e.Secret, ca, e.Policy})
}

func (r *Rig) importRows(ctx context.Context, rows []string) error {
	body, err := json.Marshal(map[string][]string{"rows": rows})
	if err == nil {
		body, err = r.call(ctx, http.MethodPost, r.api.Load().api+"/v1/endpoint_import", body)
	}
	var report struct{ Rows []struct{ Message string } }
	if err == nil {
		err = json.Unmarshal(body, &report)
	}
	for _, row := range report.Rows {
		if row.Message != "" {
			return fmt.Errorf("an endpoint was refused: %s", row.Message)
		}
	}
	return err
}

// PlantEndpoints writes endpoints straight to the config topic, two for every other
// tenant, which is far quicker than an import. The API must be stopped for good.
func (r *Rig) PlantEndpoints(ctx context.Context, from, to int) error {
	const firstRevision = 1 << 32 // past the API's
	sealer, err := seal.New(r.masterKey)
	if err != nil {
		return err
	}
	var out stream.Outbox
	for number := from; number < to; number++ {
		id := model.NewID(model.EndpointPrefix, time.Now())
		c := model.Config{Kind: model.ConfigEndpoint, ID: id, Revision: firstRevision + int64(number)}
		c.Endpoint = &model.Endpoint{
			Tenant: r.Tenants.Of(number - (number-from)%3/2), Status: model.StatusEnabled,
			Events: []string{traffic.EventType}, Renewed: c.Revision,
		}
		target := model.Target{URL: r.Farms.Of(number).URL(number), Signing: model.Signing{Secret: model.NewSecret().String()}}
		if c.Endpoint.Target, err = sealer.SealTarget(c.ID, target); err != nil {
			return err
		}
		value, err := c.Encode()
		if err != nil {
			return err
		}
		out.Add(r.cluster.names.Config, string(c.Key()), func(dst []byte) []byte { return append(dst, value...) })
		if out.Bytes() > 192<<10 || number == to-1 {
			if err := out.Flush(ctx, r.cluster.stream); err != nil {
				return err
			}
		}
	}
	return nil
}
