package service

import (
	"context"
	"strings"

	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

// The dead topic keeps a deleted tenant's bytes until they expire, so each read withholds them.
const (
	erasedMessage      = "its tenant was deleted, so its bytes are neither shown nor sent"
	maybeErasedMessage = "its tenant is not known, and one has been deleted since, so its bytes are neither shown nor sent"
)

// tenantOfRecord finds what it can for a dead letter that does not name its tenant. anyones is
// set if the answer may lie in the record's headers, which were not kept, or nowhere.
func (s *Server) tenantOfRecord(b *deadRecord) (tenant string, anyones bool) {
	var topic *source.Topic
	further := s.cfg.Replays.Sources()[b.Topic]
	if further != nil {
		topic = &further.Topic
	}
	tenant = strings.Clone(topic.PeekTenant(&stream.Record{Key: []byte(b.key), Value: b.Value}))
	switch {
	case b.Topic == s.cfg.Names.Events:
		return tenant, false
	case further == nil: // it is no longer read, and may have been raw
		return tenant, event.PeekTenant(b.Value) == ""
	case further.Raw == nil:
		return tenant, false
	case further.Raw.NeedsHeadersForTenant():
		return "", true
	}
	return tenant, tenant == ""
}

// markErased withholds the bytes of deleted tenants.
// A delivery goes by its endpoint, since what was waiting dies after the deletion.
func (s *Server) markErased(ctx context.Context, rows ...*deadRecord) error {
	var tenants, endpoints []string
	for _, b := range rows {
		tenants, endpoints = append(tenants, b.Tenant, b.key), append(endpoints, b.Endpoint)
	}
	byTenant, err := s.cfg.Registry.TenantErasures(ctx, tenants)
	if err != nil {
		return err
	}
	byEndpoint, err := s.cfg.Registry.EndpointErasures(ctx, endpoints)
	if err != nil {
		return err
	}
	latest, err := s.cfg.Store.DataKeys.LatestDeletion(ctx)
	for _, b := range rows {
		switch {
		case byEndpoint[b.Endpoint] != nil, b.coveredBy(byTenant[b.Tenant]), b.coveredBy(byTenant[b.key]):
			b.erased, b.Value, b.Message = true, nil, erasedMessage
		case b.tenantUnknown && b.Time <= latest:
			b.erased, b.Value, b.Message = true, nil, maybeErasedMessage
		}
	}
	return err
}

// coveredBy also knows a record that a lagging node read only after the deletion.
func (b *deadRecord) coveredBy(e *model.Erasure) bool {
	switch {
	case e == nil:
		return false
	case b.Time <= e.At:
		return true
	case b.isDelivery():
		return false
	}
	// With no timestamp kept, the offset decides alone, where the erasure has offsets of the topic.
	_, named := e.Topics[b.Topic]
	return (named || b.Recorded != 0) && e.Covers(b.Topic, b.Partition, b.Offset, b.Recorded)
}
