package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/schema"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// ErrExcluded is Read's error for a record of a type that its topic's Types leave
// out. Such a record is no event, so nothing else that is wrong with it matters.
var ErrExcluded = errors.New("the record's type is not among its topic's types")

// ErrInterrupted is Read's error if its context ends while it waits. It says nothing about the record.
var ErrInterrupted = errors.New("stopped waiting for the schema registry")

// Excludes reports whether the topic's Types leave a type out.
func (t *Topic) Excludes(eventType string) bool {
	return t != nil && t.Types != nil && !model.Matches(t.Types, eventType)
}

// mapping returns nil if the records are envelopes.
func (t *Topic) mapping() *event.Mapping {
	if t == nil {
		return nil
	}
	return t.Raw
}

// IsTombstone reports whether a record only deletes its key. A CloudEvent that has no data has no value either.
func (t *Topic) IsTombstone(r *stream.Record) bool {
	return r.Value == nil && !t.mapping().IsBinaryCloudEvent(r)
}

// NeedsRegistry reports whether the topic's records are decoded with schemas.
func (t *Topic) NeedsRegistry() bool { return t.mapping().NeedsRegistry() }

// Ready reports whether Read can tell what a record is. If not, the schemas that it needs are being fetched.
func (t *Topic) Ready(r *stream.Record) bool {
	if !t.NeedsRegistry() || t.excludesUnread(r) {
		return true
	}
	ready := true
	var room [2]schema.Frame
	for _, f := range t.Raw.Frames(r, room[:]) {
		ready = t.Raw.Schemas != nil && t.Raw.Schemas.Ready(f, r.Time) && ready
	}
	return ready
}

// LacksSchema reports whether a record names a schema that is not at hand.
func (t *Topic) LacksSchema(r *stream.Record) bool {
	if !t.NeedsRegistry() || t.excludesUnread(r) {
		return false
	}
	var room [2]schema.Frame
	return slices.ContainsFunc(t.Raw.Frames(r, room[:]), func(f schema.Frame) bool { return !t.Raw.Schemas.Has(f) })
}

// Await returns once a record is Ready, or when a try to fetch its schemas has failed.
func (t *Topic) Await(ctx context.Context, r *stream.Record) error {
	for !t.Ready(r) {
		if err := task.Sleep(ctx, stream.ReadyInterval); err != nil {
			return err
		}
		for _, f := range t.Raw.Frames(r, nil) {
			if err := t.Raw.Schemas.Failure(f); err != nil {
				return fmt.Errorf("topic %s needs the schema registry: %w", t.Name, err)
			}
		}
	}
	return nil
}

// excludesUnread saves decoding a record whose headers show that it is not wanted.
func (t *Topic) excludesUnread(r *stream.Record) bool {
	if t == nil || t.Types == nil || !t.Raw.HasTypeOutsideValue() {
		return false
	}
	eventType := t.Raw.PeekType(r)
	return eventType != "" && t.Excludes(eventType)
}

// Read parses a record of t, and takes what the event leaves out from the record. A nil Topic is Hooklane's own.
// The event aliases the record.
//
// Read waits for the registry if the record is not Ready, so a reader that has other work asks that first.
// Any error but ErrInterrupted is final.
func (t *Topic) Read(ctx context.Context, r *stream.Record, maxBytes int) (event.Event, error) {
	for {
		e, err := t.read(r, maxBytes)
		if err == nil || !errors.Is(err, schema.ErrNotLoaded) {
			return e, err
		}
		if !t.Ready(r) && task.Sleep(ctx, stream.ReadyInterval) != nil {
			return event.Event{}, fmt.Errorf("%w: %w", ErrInterrupted, ctx.Err())
		}
	}
}

func (t *Topic) read(r *stream.Record, maxBytes int) (e event.Event, err error) {
	if t.excludesUnread(r) {
		return e, ErrExcluded
	}
	e, err = t.mapping().Parse(r, maxBytes)
	eventType := e.Type
	if err != nil && eventType == "" {
		eventType = t.mapping().PeekType(r)
	}
	// A record with no type to be found may be one that is wanted, so it stays unusable.
	if eventType != "" && t.Excludes(eventType) {
		return event.Event{}, ErrExcluded
	}
	if err == nil && e.Tenant == "" {
		e.Tenant, err = t.tenantOf(r)
	}
	if err == nil && e.ID == "" {
		e.ID, err = idOf(r)
	}
	return e, err
}

// PeekTenant returns the tenant of a record that Read may refuse, or "" if none can be found.
func (t *Topic) PeekTenant(r *stream.Record) string {
	named, keyStandsIn := t.mapping().PeekTenant(r)
	if named == "" && keyStandsIn {
		named, _ = t.tenantOf(r)
	}
	if tenant, err := model.ParseTenant(named); err == nil {
		return tenant
	}
	return ""
}

func (t *Topic) tenantOf(r *stream.Record) (string, error) {
	if t != nil {
		return event.TenantOfKey(r)
	}
	// The API writes this key, so quotes in it are part of the name.
	tenant, err := model.ParseTenant(string(r.Key))
	if err != nil {
		return "", fmt.Errorf("the event has no tenant, and the record's key, which stands in for it, %w", err)
	}
	return tenant, nil
}

// idOf names an event that has no id, the same each time it is read.
func idOf(r *stream.Record) (string, error) {
	for _, h := range r.Headers {
		if strings.EqualFold(h.Key, event.HeaderID) {
			id := strings.TrimSpace(string(h.Value))
			if err := model.CheckEventID(id); err != nil {
				return "", fmt.Errorf("the header %s %w", event.HeaderID, err)
			}
			return id, nil
		}
	}
	// The time keeps ids apart when a topic is recreated and its offsets start again.
	return model.DeriveID(model.EventPrefix, r.Topic, strconv.Itoa(int(r.Partition)),
		strconv.FormatInt(r.Offset, 10), strconv.FormatInt(r.Time.UnixMilli(), 10)), nil
}
