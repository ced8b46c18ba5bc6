package service

import (
	"bytes"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/controlplane/auth"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const (
	previewBytes                  = 1 << 10
	reasonUnreadable model.Reason = "unreadable"
)

// DeadLetters reads and resends what is on the dead topic: records that could not be read as events,
// and deliveries that have failed for good.
type DeadLetters subject

// deadRecord is a decoded record of the dead topic. Its Value may be only the first bytes.
type deadRecord struct {
	model.Dead
	id     string
	offset int64 // on the dead topic
	key    string
	bytes  int  // of the whole value
	erased bool // its tenant was deleted, so its bytes are withheld
	// tenantUnknown marks a record that may be any tenant's, whatever Tenant says.
	tenantUnknown bool
}

func (b *deadRecord) isDelivery() bool { return b.Topic == "" }

// decodeDeadLetter copies a record of the dead topic, with up to keepBytes of its value.
func decodeDeadLetter(c *call, r *stream.Record, keepBytes int) *deadRecord {
	d, err := model.DecodeDead(r.Value)
	if err != nil { // whose bytes they are is unknown, so they are not shown
		d = model.Dead{
			Reason: reasonUnreadable, Message: err.Error(), Time: model.MillisOf(r.Time),
			Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
		}
	}
	key := string(r.Key[:min(len(r.Key), previewBytes)])
	b := &deadRecord{Dead: d, id: deadID(r), offset: r.Offset, key: key, bytes: len(d.Value)}
	switch {
	case b.isDelivery() || err != nil:
	case d.Topic == c.Names.Deliveries:
		b.Endpoint = b.key
	case b.Tenant == "":
		b.Tenant, b.tenantUnknown = tenantOfRecord(c, b)
	}
	b.Value = bytes.Clone(d.Value[:min(keepBytes, len(d.Value))])
	return b
}

// DeadLetter is a record or a delivery on the dead topic.
type DeadLetter struct {
	ID         string       `json:"id"`
	Kind       string       `json:"kind" enum:"record,delivery"`
	Time       time.Time    `json:"time"`
	Reason     model.Reason `json:"reason"`
	Message    *string      `json:"message"`
	Tenant     *string      `json:"tenant" doc:"Of a record: the one that it names, if that can be read."`
	EndpointID *string      `json:"endpoint_id"`
	EventID    *string      `json:"event_id"`
	EventType  *string      `json:"event_type"`
	Topic      *string      `json:"topic" doc:"Where a record was read."`
	Partition  *int32       `json:"partition"`
	Offset     *int64       `json:"offset"`
	Bytes      int          `json:"bytes" doc:"That were kept."`
	CutBytes   int          `json:"cut_bytes" doc:"That are missing from the end."`
	Preview    *string      `json:"preview" doc:"The first 1 KB, as valid text. Null if the tenant was deleted."`

	Value  *string `json:"value,omitempty" doc:"Only of a single dead letter: all of it, if it is UTF-8."`
	Base64 []byte  `json:"value_base64,omitempty" doc:"In place of value, if it is not."`
}

func showDead(b *deadRecord) DeadLetter {
	shown := DeadLetter{
		ID: b.id, Kind: "delivery", Time: b.Time.Time(), Reason: b.Reason, Message: orNull(b.Message),
		Tenant: orNull(b.Tenant), EndpointID: orNull(b.Endpoint),
		EventID: orNull(b.EventID), EventType: orNull(b.EventType), Bytes: b.bytes, CutBytes: b.Cut,
	}
	if !b.isDelivery() {
		shown.Kind, shown.Topic, shown.Partition, shown.Offset = "record", &b.Topic, &b.Partition, &b.Offset
	}
	if !b.erased {
		shown.Preview = new(previewOf(b.Value[:min(len(b.Value), previewBytes)], b.bytes > previewBytes))
	}
	return shown
}

// previewOf drops a character that a cut has split, and marks other bytes that are not text.
func previewOf(head []byte, cut bool) string {
	for i := len(head) - 1; cut && i >= max(len(head)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(head[i]) && !utf8.FullRune(head[i:]) {
			head = head[:i]
		}
	}
	return strings.ToValidUTF8(string(head), "\uFFFD")
}

// List returns dead letters, newest first.
func (s DeadLetters) List(ctx context.Context, by auth.Caller, q PageQuery) (Page[DeadLetter], error) {
	return run(ctx, s.core, by, OpListDeadLetters, q, func(ctx context.Context, c *call) (page Page[DeadLetter], _ error) {
		rows, next, err := readDeadPage(ctx, c, q)
		if err != nil {
			return page, err
		}
		if err := markErased(ctx, c, rows...); err != nil {
			return page, err
		}
		page = Page[DeadLetter]{make([]DeadLetter, len(rows)), next}
		var previewed []string
		for i, b := range rows {
			page.Data[i] = showDead(b)
			if !b.erased {
				previewed = append(previewed, b.id)
			}
		}
		if len(previewed) == 0 {
			return page, nil
		}
		return page, c.audit(ctx, "", "", strings.Join(previewed, " "))
	})
}

// Get returns a dead letter with all its bytes.
func (s DeadLetters) Get(ctx context.Context, by auth.Caller, id string) (DeadLetter, error) {
	return run(ctx, s.core, by, OpGetDeadLetter, nil, func(ctx context.Context, c *call) (DeadLetter, error) {
		b, err := loadDead(ctx, c, id)
		if err != nil {
			return DeadLetter{}, err
		}
		shown := showDead(b)
		switch {
		case b.erased:
			return shown, nil
		case utf8.Valid(b.Value):
			shown.Value = new(string(b.Value))
		default:
			shown.Base64 = b.Value
		}
		return shown, c.audit(ctx, b.Tenant, b.id, b.EventID)
	})
}

// The dead topic keeps a deleted tenant's bytes until they expire, so each read withholds them.
const (
	erasedMessage      = "its tenant was deleted, so its bytes are neither shown nor sent"
	maybeErasedMessage = "its tenant is not known, and one has been deleted since, so its bytes are neither shown nor sent"
)

// tenantOfRecord looks for the tenant of a dead letter that does not name one. unknown is set
// if the tenant may have been in the record's headers, which were not kept, or nowhere at all.
func tenantOfRecord(c *call, b *deadRecord) (tenant string, unknown bool) {
	external := c.Replays.Sources().Topic(b.Topic)
	tenant = strings.Clone(external.PeekTenant(&stream.Record{Key: []byte(b.key), Value: b.Value}))
	switch {
	case b.Topic == c.Names.Events:
		return tenant, false
	case external == nil: // the topic is no longer read, and its records may have had no envelope
		return tenant, event.PeekTenant(b.Value) == ""
	case external.Raw == nil:
		return tenant, false
	case external.Raw.NeedsHeadersForTenant():
		return "", true
	}
	return tenant, tenant == ""
}

// markErased withholds the bytes of deleted tenants.
// A delivery is matched by its endpoint, since a delivery that was waiting becomes a dead letter after the deletion.
func markErased(ctx context.Context, c *call, rows ...*deadRecord) error {
	var tenants, endpoints []string
	for _, b := range rows {
		tenants, endpoints = append(tenants, b.Tenant, b.key), append(endpoints, b.Endpoint)
	}
	byTenant, err := c.Registry.TenantErasures(ctx, tenants)
	if err != nil {
		return err
	}
	byEndpoint, err := c.Registry.EndpointErasures(ctx, endpoints)
	if err != nil {
		return err
	}
	latest, err := c.Store.DataKeys.LatestDeletion(ctx)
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

// coveredBy reports whether a tenant's erasure applies to the dead letter. That includes a record
// that was written before the deletion, but that a lagging node read only afterwards.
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
