package service

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

const previewBytes = 1 << 10

const reasonUnreadable model.Reason = "unreadable"

// deadRecord is a record of the dead topic. Its Value may be only the first bytes.
type deadRecord struct {
	model.Dead
	id     string
	offset int64 // on the dead topic
	key    string
	bytes  int
	erased bool
	// tenantUnknown marks a record that may be any tenant's, whatever Tenant says.
	tenantUnknown bool
}

func (b *deadRecord) isDelivery() bool { return b.Topic == "" }

// decodeDeadLetter copies a record, with up to keep bytes of its value.
func (s *Server) decodeDeadLetter(r *stream.Record, keep int) *deadRecord {
	d, err := model.DecodeDead(r.Value)
	if err != nil { // whose bytes they are is unknown, so they are not shown
		d = model.Dead{Reason: reasonUnreadable, Message: err.Error(), Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Time: model.MillisOf(r.Time)}
	}
	b := &deadRecord{Dead: d, id: deadID(r), offset: r.Offset, key: string(r.Key[:min(len(r.Key), previewBytes)]), bytes: len(d.Value)}
	switch {
	case b.isDelivery() || err != nil:
	case d.Topic == s.cfg.Names.Deliveries:
		b.Endpoint = b.key
	case b.Tenant == "":
		b.Tenant, b.tenantUnknown = s.tenantOfRecord(b)
	}
	b.Value = bytes.Clone(d.Value[:min(keep, len(d.Value))])
	return b
}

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
		ID: b.id, Kind: "delivery", Time: b.Time.Time(), Reason: b.Reason, Message: orNull(b.Message), Tenant: orNull(b.Tenant),
		EndpointID: orNull(b.Endpoint), EventID: orNull(b.EventID), EventType: orNull(b.EventType), Bytes: b.bytes, CutBytes: b.Cut,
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

type deadLettersRequest struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"250" default:"50"`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
}

func (s *Server) listDeadLetters(ctx context.Context, in *deadLettersRequest) (*reply[Page[DeadLetter]], error) {
	rows, next, err := s.pageOfDead(ctx, in.Cursor, in.Limit)
	if err == nil {
		err = s.markErased(ctx, rows...)
	}
	if err != nil {
		return nil, err
	}
	list := Page[DeadLetter]{Data: showAll(rows, func(b **deadRecord) DeadLetter { return showDead(*b) }), NextCursor: next}
	if read := slices.DeleteFunc(rows, func(b *deadRecord) bool { return b.erased }); len(read) > 0 {
		err = s.cfg.Store.Audit.Record(ctx, "", "", strings.Join(showAll(read, func(b **deadRecord) string { return (*b).id }), " "))
	}
	return &reply[Page[DeadLetter]]{list}, err
}

type deadLetterRequest struct {
	ID string `path:"id"`
}

func (s *Server) getDeadLetter(ctx context.Context, in *deadLetterRequest) (*reply[DeadLetter], error) {
	b, err := s.loadDead(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	shown := showDead(b)
	switch {
	case b.erased:
		return &reply[DeadLetter]{shown}, nil
	case utf8.Valid(b.Value):
		shown.Value = new(string(b.Value))
	default:
		shown.Base64 = b.Value
	}
	return &reply[DeadLetter]{shown}, s.cfg.Store.Audit.Record(ctx, b.Tenant, b.id, b.EventID)
}

func cannotResend(message string) *problem {
	return refuse(http.StatusConflict, "cannot_resend", message)
}
