package event

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
	"hooklane/internal/model"
)

const maxOrderingKeyBytes = 256

type field int

// The fields of an envelope. Those from data to metadata go into the body, in this order.
const (
	fieldTenant field = iota
	fieldID
	fieldType
	fieldCreatedAt
	fieldOrderingKey
	fieldEndpoint
	fieldTags
	fieldPayload
	fieldData
	fieldAPIVersion
	fieldResourceID
	fieldVersion
	fieldPreviousAttributes
	fieldMetadata
	fieldCount
)

var fieldNames = [fieldCount]string{
	"tenant", "id", "type", "created_at", "ordering_key", "endpoint", "tags", "payload",
	"data", "api_version", "resource_id", "version", "previous_attributes", "metadata",
}

// Parse checks an event and finds its fields. Their names may be in any letter
// case, a null counts as absent except in data, and unknown fields are ignored.
// The error is an *Error.
func Parse(value []byte, maxBytes int) (Event, error) {
	if len(value) > maxBytes {
		return Event{}, tooLarge("event", len(value), maxBytes)
	}
	var (
		e     Event
		seen  [fieldCount]bool
		twice error
	)
	root, err := object(value, "event", maxDepth, func(name, value string) {
		f, known := fieldNamed(name)
		if !known {
			return
		}
		if seen[f] && twice == nil {
			twice = invalidField(f, "appears twice")
		}
		seen[f] = true
		if value != "null" || f == fieldData {
			e.raw[f] = value
		}
	})
	err = cmp.Or(err, twice)
	if err == nil {
		err = e.check(root)
	}
	if err != nil {
		return Event{}, err
	}
	return e, nil
}

// fieldNamed takes a member's name as it is written.
func fieldNamed(quoted string) (_ field, known bool) {
	if quoted == "" { // an item of an array
		return 0, false
	}
	name := jsonscan.Unquote(quoted)
	for f := range fieldCount {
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
	return e.checkCreatedAt()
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

// checkCreatedAt keeps the bytes of an RFC 3339 time, and rewrites any other
// clear spelling as one.
func (e *Event) checkCreatedAt() error {
	raw := e.raw[fieldCreatedAt]
	if raw == "" {
		return nil
	}
	text := gjson.Parse(raw).Str
	if raw[0] != '"' {
		text = raw
	}
	if isRFC3339(text) {
		e.createdAt = raw
		return nil
	}
	t, err := model.ParseInstant(text)
	if err != nil {
		return invalidField(fieldCreatedAt, err.Error())
	}
	e.createdAt = string(appendTime(nil, t))
	return nil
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
