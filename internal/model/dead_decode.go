package model

import (
	"bytes"
	"errors"
	"time"

	"github.com/tidwall/gjson"
)

// DecodeDead reads what Append wrote. Value aliases value; nothing else does.
func DecodeDead(value []byte) (Dead, error) {
	line, rest, whole := bytes.Cut(value, []byte{'\n'})
	j := gjson.ParseBytes(line)
	switch v := j.Get("v").Int(); {
	case !whole || v <= 0 || !gjson.ValidBytes(line):
		return Dead{}, errors.New("dead record is damaged: it does not start with a line of JSON that has a version")
	case v != deadVersion:
		return Dead{}, versionError("dead record", int(v))
	}
	d := Dead{
		Reason: Reason(j.Get("reason").Str), Message: j.Get("message").Str,
		Topic: j.Get("topic").Str, Partition: int32(j.Get("partition").Int()), Offset: j.Get("offset").Int(),
		Tenant: j.Get("tenant").Str, Endpoint: j.Get("endpoint_id").Str, EventID: j.Get("event_id").Str,
		EventType: j.Get("event_type").Str,
		Recorded:  Millis(j.Get("timestamp_ms").Int()), Value: rest, Cut: int(j.Get("cut_bytes").Int()),
	}
	if t, err := time.Parse(time.RFC3339, j.Get("time").Str); err == nil {
		d.Time = MillisOf(t)
	}
	return d, nil
}
