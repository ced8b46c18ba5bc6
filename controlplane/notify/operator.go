package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// operatorEvent is a public format.
type operatorEvent struct {
	ID        string           `json:"id"`
	Type      store.NoticeKind `json:"type"`
	CreatedAt time.Time        `json:"created_at"`
	Data      operatorData     `json:"data"`
}

type operatorData struct {
	Tenant     string    `json:"tenant,omitempty"`
	Endpoint   string    `json:"endpoint_id,omitempty"`
	ExternalID string    `json:"external_id,omitempty"`
	Host       string    `json:"host,omitempty"`
	Count      int64     `json:"count"`
	Since      time.Time `json:"since"`
	Detail     string    `json:"detail,omitempty"`
	Message    string    `json:"message"`

	Egress model.EgressIPs `json:"egress_ips,omitempty"`
}

// publish leaves out the operator's own endpoints, or each failure there would make another event.
func (n notifier) publish(ctx context.Context, notices []notice) (sent bool, err error) {
	listeners, err := n.Registry.Endpoints(ctx, registry.EndpointFilter{Scope: tenancy.Only(n.Operator), Limit: 1})
	if len(listeners.Rows) == 0 || notices[0].Tenant == n.Operator {
		return false, err
	}
	records := make([]stream.Record, len(notices))
	for i, c := range notices {
		value, err := json.Marshal(operatorEvent{
			ID:   model.DeriveID(model.EventPrefix, c.Endpoint, string(c.Kind), fmt.Sprint(int64(c.Time)), fmt.Sprint(c.Count)),
			Type: c.Kind, CreatedAt: c.Time.Time(),
			Data: operatorData{
				Tenant: c.Tenant, Endpoint: c.Endpoint, ExternalID: c.ExternalID, Host: c.Host,
				Count: c.Count, Since: c.First.Time(), Detail: c.Detail, Message: wordingOf(&c.Notice).body, Egress: c.Egress,
			},
		})
		if err != nil {
			return false, err
		}
		records[i] = stream.Record{Topic: n.Names.Events, Key: []byte(n.Operator), Value: value}
	}
	err = n.Stream.Produce(ctx, records)
	return err == nil, err
}
