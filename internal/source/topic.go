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

// Topic is a further topic of events, beside Hooklane's own.
type Topic struct {
	Name string
	Raw  *event.Mapping // nil if the records are envelopes
}

var nameForm = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// UnmarshalText reads NAME or NAME:raw, and then any fields of a mapping, as in
// "orders:raw;id=$.meta.id;tenant=key". The name may be a field too, and a
// mapping implies raw.
func (t *Topic) UnmarshalText(text []byte) error {
	var name string
	var mapping event.Mapping
	var fault error
	places := map[string]*event.Place{"id": &mapping.ID, "type": &mapping.Type, "tenant": &mapping.Tenant, "orderingkey": &mapping.OrderingKey}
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
		case place != nil:
			*place, err = event.ParsePlace(value)
			mapped = true
		default:
			err = errors.New("is not one of name, id, type, tenant and ordering_key")
		}
		if seen[field] = true; err != nil && fault == nil {
			fault = fmt.Errorf("%s %w", key, err)
		}
	}
	name, format, hasFormat := strings.Cut(name, ":")
	*t = Topic{Name: strings.TrimSpace(name)}
	switch {
	case t.Name == "":
		return errors.New("a topic needs a name")
	case !nameForm.MatchString(t.Name):
		return fmt.Errorf("%q is not a topic's name, which has up to 249 letters, digits, dots, hyphens and underscores", t.Name)
	case hasFormat && !strings.EqualFold(strings.TrimSpace(format), "raw"):
		return fmt.Errorf("topic %s: only raw may follow the colon, not %q", t.Name, format)
	case fault != nil:
		return fmt.Errorf("topic %s: %w", t.Name, fault)
	case hasFormat || mapped:
		t.Raw = &mapping
	}
	return nil
}

// Read parses a record of t, and takes what the event leaves out from the record.
// A nil Topic is Hooklane's own. The event aliases the record.
func (t *Topic) Read(r *stream.Record, maxBytes int) (e event.Event, err error) {
	if t != nil && t.Raw != nil {
		e, err = t.Raw.Parse(r, maxBytes)
	} else {
		e, err = event.Parse(r.Value, maxBytes)
	}
	if err == nil && e.Tenant == "" {
		e.Tenant, err = t.tenantOf(r)
	}
	if err == nil && e.ID == "" {
		e.ID, err = idOf(r)
	}
	return e, err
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
	// The time keeps ids apart when a topic is made anew and its offsets start again.
	return model.DeriveID(model.EventPrefix, r.Topic, strconv.Itoa(int(r.Partition)),
		strconv.FormatInt(r.Offset, 10), strconv.FormatInt(r.Time.UnixMilli(), 10)), nil
}
