package model

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"hooklane/internal/jsonscan"
)

// DecodeOutcome reads what Append wrote. All of the outcome's strings share one copy of value.
// It is on the path of every attempt, where a JSON library's reflection takes four times as long.
func DecodeOutcome(value []byte) (Outcome, error) {
	const what = "outcome record"
	var d outcomeDecoder
	valid := jsonscan.Walk(string(value), jsonscan.MaxDepth, d.readMember)
	switch {
	case d.version <= 0:
		return Outcome{}, fmt.Errorf("%s is damaged: it has no version", what)
	case d.version != outcomeVersion:
		return Outcome{}, versionError(what, int(d.version))
	case !valid:
		return Outcome{}, errors.New(what + " is not JSON")
	case d.damaged != "":
		return Outcome{}, fmt.Errorf("%s has a value for %s that cannot be read", what, d.damaged)
	}
	return d.Outcome, nil
}

// PeekSuccess returns the endpoint of an outcome that is a successful attempt with no warning, as nearly all are,
// unless it is that of a resend or a replay.
// It takes a tenth of the time of DecodeOutcome. For any other value it returns nil, and the caller must decode that.
//
// A quote inside a JSON string is escaped, so no tenant's or receiver's text can pass for one of these members.
func PeekSuccess(value []byte) (endpoint []byte) {
	rest, isAttempt := bytes.CutPrefix(value, []byte(`{"v":1,"kind":"attempt",`))
	_, rest, _ = bytes.Cut(rest, []byte(`,"endpoint_id":"`))
	endpoint, rest, _ = bytes.Cut(rest, []byte(`"`))
	_, rest, _ = bytes.Cut(rest, []byte(`,"routed_at":`)) // without it nothing is left
	_, rest, succeeded := bytes.Cut(rest, []byte(`,"status":"succeeded"`))
	warns := bytes.Contains(rest, []byte(`"near_timeout"`)) || bytes.Contains(rest, []byte(`"certificate_expires_at"`))
	if !isAttempt || !succeeded || warns || bytes.IndexByte(endpoint, '\\') >= 0 {
		return nil
	}
	return endpoint
}

// outcomeDecoder reads the members of an outcome, each as it is written in the JSON.
type outcomeDecoder struct {
	Outcome
	version int64

	name, value string // of the member in hand
	damaged     string // the name of a member that has the wrong type
}

func (d *outcomeDecoder) readMember(name, value string) {
	d.name, d.value = name, value
	switch r := &d.Result; name {
	case `"v"`:
		d.version = d.number()
	case `"kind"`:
		d.Kind = OutcomeKind(d.text())
	case `"time"`:
		d.Time = d.millis()
	case `"tenant"`:
		d.Tenant = d.text()
	case `"endpoint_id"`:
		d.Endpoint = d.text()
	case `"reason"`:
		d.Reason = Reason(d.text())
	case `"revision"`:
		d.Revision = d.number()
	case `"health"`:
		d.Health = HealthState(d.text())
	case `"failing_since"`:
		d.FailingSince = d.millis()
	case `"routing"`:
		d.Routing = Routing(d.text())
	case `"event_id"`:
		d.EventID = d.text()
	case `"event_type"`:
		d.EventType = d.text()
	case `"event_time"`:
		d.EventTime = d.millis()
	case `"routed_at"`:
		d.Routed = d.millis()
	case `"delivery_status"`:
		d.Status = DeliveryStatus(d.text())
	case `"attempt_count"`:
		d.Attempts = int(d.number())
	case `"deadline"`:
		d.Deadline = d.millis()
	case `"next_attempt_at"`:
		d.Next = d.millis()
	case `"attempt_id"`:
		d.AttemptID = d.text()
	case `"trigger"`:
		d.Trigger = Trigger(d.text())
	case `"started_at"`:
		r.StartedAt = d.time()
	case `"duration_ms"`:
		r.Duration = time.Duration(d.number()) * time.Millisecond
	case `"egress_ip"`:
		r.EgressIP = d.address()
	case `"status_code"`:
		r.StatusCode = int(d.number())
	case `"error"`:
		r.Fault = Fault(d.text())
	case `"message"`:
		r.Message = d.text()
	case `"location"`:
		r.Location = d.text()
	case `"response_snippet"`:
		r.Snippet = d.text()
	case `"body_format"`:
		r.Recipe = d.text()
	case `"body_crc32c"`:
		r.Checksum = uint32(d.number())
	case `"local_fault"`:
		r.LocalFault = value == "true"
	case `"near_timeout"`:
		r.NearTimeout = value == "true"
	case `"certificate_expires_at"`:
		r.CertificateExpires = d.millis()
	}
}

func (d *outcomeDecoder) check(ok bool) {
	if !ok {
		d.damaged = d.name
	}
}

func (d *outcomeDecoder) text() string {
	if d.value[0] != '"' {
		d.check(false)
		return ""
	}
	return jsonscan.Unquote(d.value)
}

func (d *outcomeDecoder) number() int64 {
	n, err := strconv.ParseInt(d.value, 10, 64)
	d.check(err == nil)
	return n
}

func (d *outcomeDecoder) time() time.Time {
	t, err := time.Parse(time.RFC3339, d.text())
	d.check(err == nil)
	return t
}

func (d *outcomeDecoder) millis() Millis { return MillisOf(d.time()) }

func (d *outcomeDecoder) address() netip.Addr {
	address, err := netip.ParseAddr(d.text())
	d.check(err == nil)
	return address
}
