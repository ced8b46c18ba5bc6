package event

import (
	"strings"

	"github.com/tidwall/gjson"

	"hooklane/internal/stream"
)

// A record that cannot be used may still say whose it is, and of what type. These
// functions find that in a value that is too large, cut short or not JSON at all.
// They check nothing, and return "" for what they cannot find.

// PeekTenant returns the tenant in an envelope.
func PeekTenant(value []byte) string { return peekEnvelope(value, fieldTenant) }

// PeekType returns the type of a record.
func (m *Mapping) PeekType(r *stream.Record) string {
	if m == nil {
		return peekEnvelope(r.Value, fieldType)
	}
	return peekRaw(r, fieldType, m.Type)
}

// PeekTenant returns the tenant of a raw record.
func (m *Mapping) PeekTenant(r *stream.Record) string {
	return peekRaw(r, fieldTenant, m.tenantPlace(r))
}

func peekEnvelope(value []byte, f field) string {
	for name, v := range lenientRoot(value).ForEach {
		if strings.EqualFold(name.Str, fieldNames[f]) && (v.Type == gjson.String || v.Type == gjson.Number) {
			return strings.TrimSpace(v.String())
		}
	}
	return ""
}

func peekRaw(r *stream.Record, f field, p Place) string {
	in := rawRecord{Record: r, root: lenientRoot(r.Value)}
	text, _ := in.find(f, p, func(text string) (string, error) { return text, nil })
	return text
}

// lenientRoot takes what it can of a value as JSON.
func lenientRoot(value []byte) gjson.Result {
	return gjson.Parse(strings.TrimPrefix(view(value), "\ufeff"))
}
