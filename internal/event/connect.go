package event

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

// What Kafka Connect's converters make of keys, headers and values. A key or a
// header is only a name, so it is unwrapped. A value is the payload, whose bytes
// may not change, so it is refused with the setting to change.

const stringConverter = "org.apache.kafka.connect.storage.StringConverter"

// plain returns the text of a key or a header, which JsonConverter may have
// quoted or wrapped. It is empty for a null.
func plain(s string) string {
	s = strings.TrimSpace(s)
	switch {
	case s == "null":
		return ""
	case strings.HasPrefix(s, `"`) && gjson.Valid(s):
		return gjson.Parse(s).Str
	}
	if payload, ok := unwrap(s); ok && payload.Type == gjson.Number {
		return payload.Raw
	} else if ok {
		return payload.String()
	}
	return s
}

// unwrap returns the payload of what JsonConverter writes with schemas.enable=true.
func unwrap(s string) (payload gjson.Result, ok bool) {
	if !strings.HasPrefix(s, "{") {
		return payload, false
	}
	fields := 0
	for key, value := range gjson.Parse(s).ForEach {
		fields++
		switch key.Str {
		case "schema":
			ok = value.Type == gjson.Null || value.Get("type").Exists()
		case "payload":
			payload = value
		default:
			return payload, false
		}
	}
	return payload, ok && fields == 2 && payload.Exists()
}

// checkPlain refuses a key or a header that holds more than one name. converter
// is "key" or "header".
func checkPlain(s, converter string) error {
	if strings.HasPrefix(s, "Struct{") || strings.HasPrefix(s, `{"`) {
		return errors.New("is a structure: write one value, in Kafka Connect with the ExtractField transform and " +
			converter + ".converter=" + stringConverter)
	}
	return nil
}

// checkUnconverted refuses a body that is meant as JSON, but that a converter has changed.
func checkUnconverted(body string) error {
	const fix = "set value.converter=" + stringConverter
	if hasRegistryPrefix(body) {
		return invalid("the event starts with a schema-registry prefix, and is not JSON after it: " + setFormat)
	}
	if _, wrapped := unwrap(body); wrapped {
		return invalid("the event is in a Kafka Connect schema wrapper: " + fix + ", or value.converter.schemas.enable=false")
	}
	if strings.HasPrefix(body, `"{`) && strings.HasSuffix(body, `}"`) || strings.HasPrefix(body, `"[`) && strings.HasSuffix(body, `]"`) {
		return invalid("the event is JSON encoded as a string: encode it once, or in Kafka Connect " + fix)
	}
	return nil
}
