package model

import (
	"bytes"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

// fuzzCodec checks that no input panics, and that whatever is read means the same when it is written and read again.
func fuzzCodec[T any](f *testing.F, decode func([]byte) (T, error), encode func(T) []byte, samples ...T) {
	for _, sample := range samples {
		value := encode(sample)
		if _, err := decode(value); err != nil {
			f.Fatal(err)
		}
		f.Add(value)
		f.Add(value[:len(value)/2])
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		first, err := decode(value)
		if err != nil {
			return
		}
		second, err := decode(encode(first))
		if err != nil || !reflect.DeepEqual(first, second) && !bytes.Equal(encode(first), encode(second)) {
			t.Errorf("%q gave %+v, and then %+v, %v", value, first, second, err)
		}
	})
}

func FuzzDelivery(f *testing.F) {
	fuzzCodec(f,
		func(value []byte) (d Delivery, err error) { err = d.Decode(value); return d, err },
		func(d Delivery) []byte { return d.Append(nil) },
		Delivery{Origin: OriginReplay, Revision: 7, Deadline: Never, Endpoint: "we_1", EventID: "evt_1", Sequence: SequenceOf("k"), Prior: 3, Body: []byte("{}")})
}

func FuzzProgress(f *testing.F) {
	fuzzCodec(f, DecodeProgress, func(p Progress) []byte { return p.Append(nil) }, Progress{Attempts: 3, Step: 2, Last: true, Due: Never})
}

func FuzzStanding(f *testing.F) {
	fuzzCodec(f, DecodeHealth, func(s Health) []byte { return s.Append(nil) }, Health{State: Failing, Since: 1 << 40, LearnedCap: 12})
}

func FuzzConfig(f *testing.F) {
	fuzzCodec(f, DecodeConfig, func(c Config) []byte { value, _ := c.Encode(); return value },
		Config{Kind: ConfigEndpoint, ID: "we_1", Revision: 2, Endpoint: &Endpoint{Events: []string{"*"}, Target: []byte{1}, Policy: Policy{Schedule: []Duration{1e9}}}},
		Config{Kind: ConfigTenant, Tenant: &Tenant{Weight: 2}}, Config{Kind: ConfigMarker, Marker: &Marker{Partitions: 4}},
		Config{Kind: ConfigEgress, Egress: EgressIPs{{IP: netip.MustParseAddr("203.0.113.7"), Status: EgressActive}}})
}

// A receiver chooses the text of an outcome, so that is what is fuzzed, beside the record itself.
func FuzzOutcome(f *testing.F) {
	f.Add("a\"\\\x01\u2028</", []byte(`{"v":1,"kind":"attempt","time":"2026-11-02T09:15:00Z","egress_ip":"::1","duration_ms":1e3}`))
	f.Fuzz(func(t *testing.T, text string, value []byte) {
		_, _ = DecodeOutcome(value)
		text = string([]rune(text))
		o := Outcome{Kind: OutcomeAttempt, EventID: "e", Tenant: text, Result: Result{StartedAt: time.Unix(1, 0), Snippet: text, Location: text}}
		if got, err := DecodeOutcome(o.Append(nil)); err != nil || got.Tenant != text || got.Result.Snippet != text || got.Result.Location != text {
			t.Errorf("%q came back as %+v, %v", text, got, err)
		}
	})
}
