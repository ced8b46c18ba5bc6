package event

import (
	"strings"

	"github.com/tidwall/gjson"

	"hooklane/internal/schema"
	"hooklane/internal/stream"
)

// A record that cannot be used may still say whose it is, and of what type. These
// functions find that in a value that is too large, cut short or not JSON at all.
// They check nothing, and return "" for what they cannot find.

// maxPeekedBytes is the most JSON that is decoded to find a field. It is above any limit on events.
const maxPeekedBytes = 16 << 20

// PeekTenant returns the tenant in an envelope.
func PeekTenant(value []byte) string { return peekEnvelope(value, fieldTenant) }

// PeekType returns the type of a record.
func (m *Mapping) PeekType(r *stream.Record) string {
	if m.leavesToEnvelope(fieldType) {
		return m.peekRecord(r, fieldType)
	}
	return m.peek(r, fieldType, m.place(fieldType))
}

// PeekTenant returns the tenant that a record names. keyStandsIn says that the record's key is the tenant if it names none.
func (m *Mapping) PeekTenant(r *stream.Record) (tenant string, keyStandsIn bool) {
	if m.leavesToEnvelope(fieldTenant) {
		return m.peekRecord(r, fieldTenant), true
	}
	return m.peek(r, fieldTenant, m.tenantPlace(r)), false
}

// HasTypeOutsideValue reports whether PeekType is sure and quick, since it need not look at the value.
func (m *Mapping) HasTypeOutsideValue() bool {
	return !m.leavesToEnvelope(fieldType) && !m.place(fieldType).readsValue()
}

// NeedsHeadersForTenant reports whether a record's key and value do not settle whose it is.
func (m *Mapping) NeedsHeadersForTenant() bool {
	inAHeader := func(p *Place) bool { return p.kind == inOwnHeader || p.kind == inHeader }
	return m.Format == FormatCloudEvents || m.place(fieldTenant).has(inAHeader)
}

func (m *Mapping) leavesToEnvelope(f field) bool {
	return m == nil || m.Format == FormatCloudEvents && !m.place(f).isSet()
}

func (m *Mapping) peekRecord(r *stream.Record, f field) string {
	if m.IsBinaryCloudEvent(r) {
		return strings.TrimSpace(header(r, kafkaAttribute+fieldNames[f]))
	}
	return peekEnvelope(r.Value, f)
}

func peekEnvelope(value []byte, f field) string {
	for name, v := range lenientRoot(value).ForEach {
		if strings.EqualFold(name.Str, fieldNames[f]) && (v.Type == gjson.String || v.Type == gjson.Number) {
			return strings.TrimSpace(textOf(v))
		}
	}
	return ""
}

func (m *Mapping) peek(r *stream.Record, f field, p *Place) string {
	in := mappedRecord{Record: r, mapping: m}
	switch {
	case !p.readsValue():
	case m.NeedsRegistry():
		_ = in.decode(schema.Options{MaxBytes: maxPeekedBytes, Fields: p.topFields()}) // it then finds nothing
	case m.Format == FormatCloudEvents:
		value, _ := m.envelopeOf(r) // likewise
		in.root = lenientRoot(value)
	default:
		in.root = lenientRoot(r.Value)
	}
	text, _ := in.find(f, p, asItIs)
	return text
}

// lenientRoot takes what it can of a value as JSON.
func lenientRoot(value []byte) gjson.Result {
	if len(value) > registryPrefixBytes && value[0] == 0 {
		value = value[registryPrefixBytes:]
	}
	return gjson.Parse(strings.TrimPrefix(view(value), "\ufeff"))
}
