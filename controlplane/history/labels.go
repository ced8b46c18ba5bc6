package history

import (
	"context"
	"strings"

	"hooklane/internal/model"
)

const (
	// tagSeparator is a control character, which no tag or channel holds.
	tagSeparator = "\n"

	// These start the text of a label, and tell its kind.
	resourceLabel, tagLabel = "r", "t"
)

// label leads from a resource id or a tag to an event. Its Place is the event's.
type label struct {
	model.Place
	tenant, text string
	created      int64
}

func (l *label) place() *model.Place { return &l.Place }
func (l *label) appendFields(to []any) []any {
	return append(to, &l.At, &l.ID, &l.tenant, &l.text, &l.created)
}

// Tags returns the event's tags.
func (e *Event) Tags() []string { return splitList(e.tags) }

// Channels returns the event's channels.
func (e *Event) Channels() []string { return splitList(e.channels) }

func splitList(joined string) []string {
	if joined == "" {
		return nil
	}
	return strings.Split(joined, tagSeparator)
}

// appendLabels appends the rows by which an event is found.
func (e *Event) appendLabels(rows []row) []row {
	if e.ResourceID != "" {
		rows = append(rows, &label{e.Place, e.Tenant, resourceLabel + e.ResourceID, e.Created})
	}
	for _, tag := range e.Tags() {
		rows = append(rows, &label{e.Place, e.Tenant, tagLabel + tag, e.Created})
	}
	return rows
}

// label returns the text to search by, if there is one. Of the two, a resource has the fewer events.
func (f EventFilter) label() string {
	switch {
	case f.ResourceID != "":
		return resourceLabel + f.ResourceID
	case f.Tag != "":
		return tagLabel + f.Tag
	default:
		return ""
	}
}

// labelled returns the first events of a span of ByCreation that have a label. They hold only their ids and times.
func (t Tenant) labelled(ctx context.Context, text string, s model.Span) ([]Event, error) {
	found, err := scan[label](ctx, t.h, labelsByText, s, t.id, text)
	events := make([]Event, len(found))
	for i, l := range found {
		events[i] = Event{Place: l.Place, Created: l.created}
	}
	return events, err
}
