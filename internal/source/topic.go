package source

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// Topic is an external topic of events, which is read beside Hooklane's own.
type Topic struct {
	Name string
	Raw  *event.Mapping // nil if the records are envelopes

	Types []string // what may become a webhook, as model.ParsePattern returns them; nil takes all
}

// ErrExcluded is Read's error for a record of a type that its topic's Types leave
// out. Such a record is no event, so nothing else that is wrong with it matters.
var ErrExcluded = errors.New("the record's type is not among its topic's types")

var namePattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// UnmarshalText reads NAME or NAME:raw, and then any fields of a mapping, as in
// "orders:raw;id=$.meta.id;tenant=key;types=order.*|refund.made". The name may be
// a field too. A mapping implies raw, and requires types.
func (t *Topic) UnmarshalText(text []byte) error {
	var name string
	var mapping event.Mapping
	var types []string
	var fault error
	places := map[string]*event.Place{
		"id": &mapping.ID, "type": &mapping.Type, "tenant": &mapping.Tenant, "orderingkey": &mapping.OrderingKey,
	}
	seen, mapped := map[string]bool{}, false
	for part := range strings.SplitSeq(string(text), ";") {
		key, value, isField := strings.Cut(part, "=")
		if !isField {
			key, value = "name", part
		}
		key = strings.TrimSpace(key)
		field := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key))
		var err error
		switch place := places[field]; {
		case strings.TrimSpace(part) == "":
			continue
		case seen[field]:
			err = errors.New("is given twice")
		case field == "name":
			name = value
		case field == "types":
			types, err = parseTypes(value)
		case place != nil:
			*place, err = event.ParsePlace(value)
			mapped = true
		default:
			err = errors.New("is not one of name, types, id, type, tenant and ordering_key")
		}
		seen[field] = true
		if err != nil && fault == nil {
			fault = fmt.Errorf("%s %w", key, err)
		}
	}
	name, format, hasFormat := strings.Cut(name, ":")
	*t = Topic{Name: strings.TrimSpace(name), Types: types}
	switch {
	case t.Name == "":
		return errors.New("a topic needs a name")
	case !namePattern.MatchString(t.Name):
		return fmt.Errorf("%q is not a topic's name, which has up to 249 letters, digits, dots, hyphens and underscores",
			t.Name)
	case hasFormat && !strings.EqualFold(strings.TrimSpace(format), "raw"):
		return fmt.Errorf("topic %s: only raw may follow the colon, not %q", t.Name, format)
	case fault != nil:
		return fmt.Errorf("topic %s: %w", t.Name, fault)
	case mapped && types == nil:
		return fmt.Errorf("topic %s: types is required with a mapping, since tenants can read each record that is taken: "+
			`list the public ones, as in types: [order.*, refund.made] or ;types=order.*|refund.made, or take all with "*"`, t.Name)
	case hasFormat || mapped:
		t.Raw = &mapping
	}
	return nil
}

func parseTypes(text string) (patterns []string, err error) {
	for item := range strings.SplitSeq(text, "|") {
		pattern, err := parsePattern(item)
		if err != nil {
			return nil, fmt.Errorf("has %q, which %w", item, err)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// parsePattern also refuses what other notations would mean as more than a name. Taken as
// a name, it would let out a type that was meant to be hidden, or exclude every record in silence.
func parsePattern(text string) (string, error) {
	text = strings.TrimSpace(text)
	switch {
	case strings.HasPrefix(text, "!"):
		return "", errors.New("starts with !, but no type can be negated: list only the public ones")
	case strings.Trim(text, `[]"'`) != text:
		return "", errors.New("is in brackets or quotes: in a flag or a variable, write types=order.*|refund.made")
	case strings.HasSuffix(text, "."), strings.HasSuffix(text, "%"):
		return "", errors.New(`would match only itself: a prefix is written as "order.*"`)
	}
	return model.ParsePattern(text)
}

// String returns what UnmarshalText reads.
func (t *Topic) String() string {
	parts := []string{t.Name}
	if t.Raw != nil {
		parts[0] += ":raw"
		names := []string{"id", "type", "tenant", "ordering_key"}
		for i, place := range []event.Place{t.Raw.ID, t.Raw.Type, t.Raw.Tenant, t.Raw.OrderingKey} {
			if place != (event.Place{}) {
				parts = append(parts, names[i]+"="+place.String())
			}
		}
	}
	if t.Types != nil {
		parts = append(parts, "types="+strings.Join(t.Types, "|"))
	}
	return strings.Join(parts, ";")
}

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

// Read parses a record of t, and takes what the event leaves out from the record.
// A nil Topic is Hooklane's own. The event aliases the record.
func (t *Topic) Read(r *stream.Record, maxBytes int) (e event.Event, err error) {
	e, err = t.mapping().Parse(r, maxBytes)
	eventType := e.Type
	if err != nil {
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
	var named string
	if t.mapping() != nil {
		named = t.Raw.PeekTenant(r)
	} else {
		named = event.PeekTenant(r.Value)
	}
	if named == "" && t.mapping() == nil {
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
