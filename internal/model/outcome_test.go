package model

import (
	"net/http"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func sampleAttempt() Outcome {
	return Outcome{
		Kind: OutcomeAttempt, Time: sampleTime, Tenant: "m_42", Endpoint: "we_1",
		EventID: "evt_01", EventType: "a.b", EventTime: sampleTime - 250, Deadline: sampleTime.Add(3 * day),
		Status: DeliveryPending, Attempts: 2, Next: sampleTime.Add(time.Minute), AttemptID: "att_1", Trigger: TriggerRetry,
		Result: Result{
			StartedAt: sampleTime.Time().Add(time.Microsecond), Duration: 31 * time.Millisecond, EgressIP: netip.MustParseAddr("192.0.2.1"),
			StatusCode: 302, Location: "/new", Snippet: "\"é\"\n",
		},
	}
}

func TestOutcomeGolden(t *testing.T) {
	const (
		head     = `"time":"2026-11-02T09:15:00.25Z","tenant":"m_42","endpoint_id":"we_1",`
		delivery = `"delivery_id":"` + sampleDeliveryID + `","event_id":"evt_01",`
	)
	of := func(o Outcome) Outcome {
		o.Time, o.Tenant, o.Endpoint = sampleTime, "m_42", "we_1"
		return o
	}
	for golden, o := range map[string]Outcome{
		`{"v":1,"kind":"attempt",` + head + delivery + `"event_type":"a.b","event_time":"2026-11-02T09:15:00Z",` +
			`"delivery_status":"pending","attempt_count":2,"deadline":"2026-11-05T09:15:00.25Z","next_attempt_at":"2026-11-02T09:16:00.25Z",` +
			`"egress_ip":"192.0.2.1","attempt_id":"att_1","trigger":"retry","status":"failed","started_at":"2026-11-02T09:15:00.250001Z",` +
			`"duration_ms":31,"status_code":302,"location":"/new","response_snippet":"\"é\"\n"}`: sampleAttempt(),
		`{"v":1,"kind":"attempt",` + head + delivery + `"attempt_id":"att_1","status":"succeeded","duration_ms":0,"status_code":204}`: of(Outcome{
			Kind: OutcomeAttempt, EventID: "evt_01", AttemptID: "att_1", Result: Result{StatusCode: 204},
		}),
		`{"v":1,"kind":"attempt",` + head + delivery + `"attempt_id":"att_1","status":"failed","duration_ms":0,"error":"dns","message":"no"}`: of(Outcome{
			Kind: OutcomeAttempt, EventID: "evt_01", AttemptID: "att_1", Result: Result{Fault: FaultDNS, Message: "no"},
		}),
		`{"v":1,"kind":"dead",` + head + `"reason":"deadline_passed",` + delivery + `"delivery_status":"failed"}`: of(Outcome{
			Kind: OutcomeDead, Reason: ReasonExpired, EventID: "evt_01", Status: DeliveryFailed,
		}),
		`{"v":1,"kind":"parked",` + head + delivery + `"routed_at":"2026-11-02T09:15:00.25Z"}`: of(Outcome{Kind: OutcomeParked, EventID: "evt_01", Routed: sampleTime}),
		`{"v":1,"kind":"unrouted","time":"2026-11-02T09:15:00.25Z","tenant":"m_42","routing":"early","event_id":"evt_01"}`: {
			Kind: OutcomeUnrouted, Time: sampleTime, Tenant: "m_42", Routing: RoutingEarly, EventID: "evt_01",
		},
		`{"v":1,"kind":"disable",` + head + `"reason":"gone","revision":7}`: of(Outcome{Kind: OutcomeDisable, Reason: ReasonGone, Revision: 7}),
		`{"v":1,"kind":"health",` + head + `"health":"failing"}`:            of(Outcome{Kind: OutcomeHealth, Health: Failing}),
	} {
		if got := string(o.Append([]byte("kept"))); got != "kept"+golden {
			t.Errorf("got  %s\nwant kept%s", got, golden)
		}
		for _, value := range []string{golden, strings.Replace(golden, `,`, `,"added":{"kind":"x"},`, 1)} {
			if got, err := DecodeOutcome([]byte(value)); err != nil || got != o {
				t.Errorf("%s gave %+v, %v", value, got, err)
			}
		}
	}
}

func TestOutcomeRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := sampleAttempt()
		for _, text := range []*string{&o.Tenant, &o.Endpoint, &o.EventID, &o.EventType, &o.Result.Location, &o.Result.Snippet, &o.Result.Message} {
			*text = rapid.StringN(1, -1, -1).Draw(t, "text")
		}
		for _, m := range []*Millis{&o.Time, &o.EventTime, &o.Deadline, &o.Next} {
			*m = Millis(rapid.Int64Range(0, 1<<47).Draw(t, "time"))
		}
		if got, err := DecodeOutcome(o.Append(nil)); err != nil || got != o {
			t.Fatalf("%s gave %+v, %v", o.Append(nil), got, err)
		}
	})
}

func TestPeekSuccessAgreesWithDecoding(t *testing.T) {
	texts := rapid.SampledFrom([]string{"we_1", `,"status":"succeeded"`, `","endpoint_id":"we_2`, `\`, `"near_timeout"`})
	rapid.Check(t, func(t *rapid.T) {
		o := sampleAttempt()
		o.Tenant, o.EventID, o.Result.Snippet = texts.Draw(t, "tenant"), texts.Draw(t, "event"), texts.Draw(t, "snippet")
		o.Result.StatusCode, o.Result.NearTimeout = rapid.SampledFrom([]int{200, 500}).Draw(t, "status"), rapid.Bool().Draw(t, "slow")
		o.Result.CertificateExpires = Millis(rapid.IntRange(0, 1).Draw(t, "expires"))
		o.Routed = Millis(rapid.IntRange(0, 1).Draw(t, "routed"))
		plain := o.Routed != 0 && o.Result.StatusCode == http.StatusOK && !o.Result.NearTimeout && o.Result.CertificateExpires == 0
		if endpoint := PeekSuccess(o.Append(nil)); endpoint != nil {
			if !plain || string(endpoint) != o.Endpoint {
				t.Fatalf("%s gave %s", o.Append(nil), endpoint)
			}
		}
	})
	o := sampleAttempt()
	o.Result.StatusCode, o.Routed = 200, sampleTime
	value := o.Append(nil)
	if allocations := testing.AllocsPerRun(10, func() { _, _ = DecodeOutcome(value) }); PeekSuccess(value) == nil || allocations > 4 && !raceDetector() {
		t.Errorf("%v allocations, and it peeked %q", allocations, PeekSuccess(value))
	}
}

func TestOutcomeIsValidTextWhateverItHolds(t *testing.T) {
	o := sampleAttempt()
	o.Result.Snippet = "caf\xe9\x00\xe2\x82"
	value := o.Append(nil)
	if got, err := DecodeOutcome(value); err != nil || !utf8.Valid(value) || !strings.HasPrefix(got.Result.Snippet, "caf\ufffd") {
		t.Errorf("%q: %v", value, err)
	}
}

func TestAppendNamesAnAttemptWithoutAllocating(t *testing.T) {
	o := sampleAttempt()
	o.AttemptID = ""
	value := o.Append(nil)
	first, _ := DecodeOutcome(value)
	if n := testing.AllocsPerRun(100, func() { value = o.Append(value[:0]) }); n != 0 && !raceDetector() {
		t.Errorf("%v allocations, want 0", n)
	}
	if last, err := DecodeOutcome(value); err != nil || !strings.HasPrefix(last.AttemptID, AttemptPrefix) || last.AttemptID == first.AttemptID {
		t.Errorf("ids %q and %q, %v", first.AttemptID, last.AttemptID, err)
	}
}

func TestDeadGolden(t *testing.T) {
	for golden, d := range map[string]Dead{
		`{"v":1,"kind":"record","topic":"events","partition":0,"offset":0,"time":"2026-11-02T09:15:00.25Z",` +
			`"reason":"event_invalid","message":"two\nlines","cut_bytes":9}` + "\n{\"a\":\n\xff": {
			Time: sampleTime, Reason: "event_invalid", Message: "two\nlines", Topic: "events", Value: []byte("{\"a\":\n\xff"), Cut: 9,
		},
		`{"v":1,"kind":"delivery","delivery_id":"` + sampleDeliveryID + `","tenant":"m_42","endpoint_id":"we_1","event_id":"evt_01",` +
			`"event_type":"a.b","time":"2026-11-02T09:15:00.25Z","reason":"retries_exhausted"}` + "\n1.10": {
			Time: sampleTime, Reason: ReasonExhausted, Tenant: "m_42", Endpoint: "we_1", EventID: "evt_01", EventType: "a.b", Value: []byte("1.10"),
		},
	} {
		if got := string(d.Append(nil)); got != golden {
			t.Errorf("got  %q\nwant %q", got, golden)
		}
	}
}

// raceDetector reports whether it is on. It turns off the optimisation that lets
// append(b, make(…)...) grow b in place.
func raceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
