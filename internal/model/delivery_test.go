package model

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"testing"
	"time"
)

const (
	sampleDeliveryID        = "dlv_72M9E9TD928VNHZKFA4MYKTEFV" // of m_42, evt_01 and we_1
	sampleTime       Millis = 1793610900250                    // 2026-11-02T09:15:00.25Z
)

func sampleDelivery() Delivery {
	return Delivery{
		Origin: OriginPing, Revision: 7, EventTime: -1, Made: 64, Deadline: 300,
		Endpoint: "we_1", Tenant: "m_42", EventID: "evt_01", EventType: "a.b",
		ContentType: "text/xml", Target: "\x00\xff", Sequence: "s", Prior: 3, Trace: "\xfet",
		Notice: "n", Fault: FaultRender, Message: "m", Key: "k\xff", Recipe: "f", Envelope: "{}", Moves: 2, Body: []byte("<é>\x00"),
	}
}

func TestDeliveryForm(t *testing.T) {
	const fields = "\x0e" + "\x01" + "\x80\x01" + "\xd8\x04" + "\x04we_1\x04m_42\x06evt_01\x03a.b\x08text/xml\x02\x00\xff\x01s" + "\x06" + "\x02\xfet" + "\x01n\x06render\x01m\x02k\xff" + "\x01f\x02{}" + "\x04"
	binaryForm[Delivery]{
		encode: func(d Delivery, dst []byte) []byte { return d.Append(dst) },
		decode: func(value []byte) (d Delivery, err error) {
			err = d.Decode(value)
			return d, err
		},
		sample:   sampleDelivery(),
		golden:   "\x01\x02\x00\x00\x00\x41" + fields + "<é>\x00",
		needed:   deliveryPrefixBytes + len(fields),
		extended: "\x01\x02\x00\x00\x00\x45" + fields + "\x03new" + "<é>\x00",
	}.test(t)
}

func TestOnlyASampledDeliveryStoresATrace(t *testing.T) {
	const fields = "\x00\x00\x00\x00" + "\x01e\x00\x00\x00\x00\x00\x00"
	for trace, want := range map[string]string{
		"":    "\x01\x01\x00\x00\x00\x0c" + fields,
		"ids": "\x01\x01\x00\x00\x00\x11" + fields + "\x00\x03ids",
	} {
		d, got := Delivery{Origin: OriginEvent, Endpoint: "e", Trace: trace}, Delivery{}
		value := d.Append(nil)
		if err := got.Decode(value); string(value) != want || err != nil || got.Trace != trace || got.Prior != 0 {
			t.Errorf("the trace %q was stored as %q, and read as %+v, %v", trace, value, got, err)
		}
	}
}

func TestOnlyTheBodyAliasesTheRecord(t *testing.T) {
	want := sampleDelivery()
	value := want.Append(nil)
	var got Delivery
	if err := got.Decode(value); err != nil {
		t.Fatal(err)
	}
	clear(value)
	clear(want.Body)
	if !bytes.Equal(got.Append(nil), want.Append(nil)) {
		t.Errorf("with the record cleared: %+v", got)
	}
}

func TestDeliveryAllocations(t *testing.T) {
	d := sampleDelivery()
	value := d.Append(nil)
	if n := testing.AllocsPerRun(100, func() { value = d.Append(value[:0]) }); n != 0 {
		t.Errorf("Append: %v allocations, want 0", n)
	}
	if n := testing.AllocsPerRun(100, func() { _ = d.Decode(value) }); n > 1 {
		t.Errorf("Decode: %v allocations, want 1", n)
	}
}

// Both are stored, and users keep the ids.
func TestDerivedNamesNeverChange(t *testing.T) {
	if got := DeliveryID("m_42", "evt_01", "we_1"); got != sampleDeliveryID {
		t.Errorf("DeliveryID = %s", got)
	}
	if DeliveryID("m_4", "2evt_01", "we_1") == sampleDeliveryID {
		t.Error("the parts of an id run together")
	}
	if got := hex.EncodeToString([]byte(SequenceOf("order-17"))); got != "72a90ea3da8b5dd01bde2f27314e02e2" {
		t.Errorf("SequenceOf = %s", got)
	}
}

func TestNewIDsAreUniqueAndSortByTime(t *testing.T) {
	form := regexp.MustCompile(`^evt_[0-9A-HJKMNP-TV-Z]{26}$`)
	at, seen := sampleTime.Time(), map[string]bool{}
	for range 1000 {
		id, later := NewID(EventPrefix, at), NewID(EventPrefix, at.Add(time.Millisecond))
		if !form.MatchString(id) || seen[id] || id >= later {
			t.Fatalf("%s, then %s; seen before: %t", id, later, seen[id])
		}
		seen[id] = true
	}
}

func TestOnlyAQueuesDeliveriesHaveAKey(t *testing.T) {
	for _, c := range []struct {
		policy    Policy
		key, want string
	}{
		{Policy{Ordered: true}, "k", ""},
		{Policy{Keyed: true}, "", ""},
		{Policy{Keyed: true}, "k", "k"},
		{Policy{Keyed: true, Ordered: true}, "k", "k"},
		{Policy{Keyed: true, Ordered: true}, "", "m_42"},
	} {
		if got := c.policy.KeyOf("m_42", c.key); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}
