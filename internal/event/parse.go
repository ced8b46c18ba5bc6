package event

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
)

const maxOrderingKeyBytes = 256

type field int

// The fields of an envelope. Those from data on go into the body, in this order.
const (
	fieldTenant field = iota
	fieldID
	fieldType
	fieldCreatedAt
	fieldOrderingKey
	fieldEndpoint
	fieldTags
	fieldChannels
	fieldPayloadText
	fieldContentType
	fieldPayload
	fieldData
	fieldAPIVersion
	fieldResourceID
	fieldVersion
	fieldPreviousAttributes
	fieldMetadata
	fieldCloudEvent // made from a CloudEvent's attributes, and never given
	fieldCount
)

var fieldNames = [fieldCount]string{
	"tenant", "id", "type", "created_at", "ordering_key", "endpoint", "tags", "channels",
	"payload_text", "content_type", "payload",
	"data", "api_version", "resource_id", "version", "previous_attributes", "metadata", CloudEventField,
}

// Parse checks an envelope or a structured CloudEvent, and finds its fields. Their names may be in any letter case,
// a null counts as absent except in data, and unknown fields are left for Warnings. The error is an *Error.
func Parse(value []byte, maxBytes int) (Event, error) {
	if len(value) > maxBytes {
		return Event{}, tooLarge("event", len(value), maxBytes)
	}
	var (
		e         Event
		seen      [fieldCount]bool
		twice     error
		timestamp string
		isCloud   bool
	)
	root, err := object(value, "event", maxDepth, func(quoted, value string) {
		if quoted == "" { // an item of an array
			return
		}
		name := jsonscan.Unquote(quoted)
		f, known := fieldNamed(name)
		switch {
		case known && seen[f]:
			twice = cmp.Or(twice, invalidField(f, "appears twice"))
		case known:
			seen[f] = true
			if value != "null" || f == fieldData {
				e.raw[f] = value
			}
		case value == "null":
		case strings.EqualFold(name, timestampField):
			timestamp = value
		case name == specVersion:
			isCloud = true
		default:
			e.ignore(name)
		}
	})
	err = cmp.Or(err, twice)
	if err == nil && isCloud {
		err = e.takeAttributes(root.Raw)
	}
	if err == nil {
		err = e.takeText()
	}
	if err == nil {
		err = e.check(root)
	}
	if err != nil {
		return Event{}, err
	}
	if timestamp != "" && !e.IsCloudEvent() {
		e.takeTimestamp(timestamp)
	}
	return e, nil
}

// timestampField is what Standard Webhooks calls created_at.
const timestampField = "timestamp"

// takeTimestamp refuses no event, since a platform's own field of that name may hold anything.
func (e *Event) takeTimestamp(value string) {
	if created, err := parseCreatedAt(value); err == nil && e.createdAt == "" {
		e.createdAt = created
	} else {
		e.ignore(timestampField)
	}
}

func fieldNamed(name string) (_ field, known bool) {
	for f := range fieldCloudEvent {
		if len(name) == len(fieldNames[f]) && strings.EqualFold(name, fieldNames[f]) {
			return f, true
		}
	}
	return 0, false
}

func (e *Event) check(root gjson.Result) (err error) {
	switch data, payload := e.raw[fieldData], e.raw[fieldPayload]; {
	case e.raw[fieldType] == "" && payload != "" && root.Get("schema").Exists():
		return invalid("the event is in a Kafka Connect schema wrapper: set value.converter.schemas.enable=false")
	case e.raw[fieldType] == "":
		return invalidField(fieldType, "is required")
	case data == "" && payload == "":
		return invalidField(fieldData, "is required")
	case payload != "" && data != "" && data != "null":
		return invalidField(fieldPayload, "cannot be used together with data")
	}
	if e.Type, err = e.name(fieldType, model.ParseEventType); err != nil {
		return err
	}
	if e.Tenant, err = e.name(fieldTenant, model.ParseTenant); err != nil {
		return err
	}
	if e.ID, err = e.name(fieldID, parseID); err != nil {
		return err
	}
	if e.Endpoint, err = e.name(fieldEndpoint, parseEndpoint); err != nil {
		return err
	}
	if e.OrderingKey, err = e.name(fieldOrderingKey, parseOrderingKey); err != nil {
		return err
	}
	if e.Channels, err = parseChannels(e.raw[fieldChannels]); err != nil {
		return invalidField(fieldChannels, err.Error())
	}
	if e.createdAt, err = parseCreatedAt(e.raw[fieldCreatedAt]); err != nil {
		return invalidField(fieldCreatedAt, err.Error())
	}
	return nil
}

// name reads a field that holds a string or, but for the type, a number. A
// number keeps its digits, however many they are.
func (e *Event) name(f field, parse func(string) (string, error)) (string, error) {
	if e.raw[f] == "" {
		return "", nil
	}
	v := gjson.Parse(e.raw[f])
	text := v.Str
	if v.Type == gjson.Number && f != fieldType {
		text = v.Raw
	} else if v.Type != gjson.String {
		return "", invalidField(f, "must be a string, not "+kindOf(v))
	}
	text, err := parse(text)
	if err != nil {
		return "", invalidField(f, err.Error())
	}
	return text, nil
}

func parseID(s string) (string, error) { return s, model.CheckEventID(s) }

func parseEndpoint(s string) (string, error) {
	s = strings.TrimSpace(s)
	if !strings.HasPrefix(s, model.EndpointPrefix) || len(s) > model.MaxNameBytes {
		return "", fmt.Errorf("must be an endpoint's id, which starts with %s", model.EndpointPrefix)
	}
	return s, nil
}

func parseOrderingKey(s string) (string, error) {
	if len(s) > maxOrderingKeyBytes {
		return "", fmt.Errorf("must be at most %d bytes", maxOrderingKeyBytes)
	}
	return s, nil
}

// parseChannels takes a JSON list, or a single value. Unlike a tag, a channel that cannot be
// used fails its event, which would otherwise miss some endpoints in silence.
func parseChannels(raw string) (channels []string, _ error) {
	if raw == "" {
		return nil, nil
	}
	for _, item := range gjson.Parse(raw).Array() {
		if item.Type != gjson.String && item.Type != gjson.Number {
			return nil, errors.New("must be strings, not " + kindOf(item))
		}
		channel, err := model.ParseChannel(textOf(item))
		switch {
		case err != nil:
			return nil, fmt.Errorf("has a name that %w", err)
		case slices.Contains(channels, channel):
		case len(channels) == model.MaxChannels:
			return nil, fmt.Errorf("may hold at most %d", model.MaxChannels)
		default:
			channels = append(channels, channel)
		}
	}
	slices.Sort(channels) // so that a repeat is known in any order
	return channels, nil
}

// textOf returns a string's text, or a number's digits as they are.
func textOf(v gjson.Result) string {
	if v.Type == gjson.Number {
		return v.Raw
	}
	return v.Str
}

// parseCreatedAt takes and returns JSON. It keeps the bytes of an RFC 3339 time, and rewrites any other
// clear spelling as one.
func parseCreatedAt(raw string) (string, error) {
	if raw == "" {
		return "", nil
	}
	text := gjson.Parse(raw).Str
	if raw[0] != '"' {
		text = raw
	}
	if isRFC3339(text) {
		return raw, nil
	}
	t, err := model.ParseInstant(text)
	return string(appendTime(nil, t)), err
}

func isRFC3339(s string) bool {
	// time.Parse alone would also pass a one-digit hour and a decimal comma.
	if len(s) < len("2006-01-02T15:04:05Z") || s[13] != ':' || s[19] == ',' {
		return false
	}
	if s[17:19] == "60" { // a leap second, which package time refuses
		s = s[:17] + "59" + s[19:]
	}
	_, err := time.Parse(time.RFC3339, strings.ToUpper(s))
	return err == nil
}
