package routing

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

func TestWhichEndpointsGetAnEvent(t *testing.T) {
	for _, c := range []struct {
		named, eventType  string
		allowed, selected bool
	}{
		{"", "order.paid", true, true},
		{"", "refund.made", true, false},
		{"WE_A", "refund.made", true, true},
		{"we_b", "order.paid", false, false},
	} {
		allowed, selected := Allows(c.named, "we_a"), Selects(Event{Endpoint: c.named, Type: c.eventType}, "we_a", []string{"order.*"}, nil)
		if allowed != c.allowed || selected != c.selected {
			t.Errorf("%+v: allowed is %t, and selected is %t", c, allowed, selected)
		}
	}
}

func TestAnEndpointWithChannelsGetsOnlyEventsThatShareOne(t *testing.T) {
	for _, c := range []struct {
		event, endpoint, named string
		selected               bool
	}{
		{"", "", "", true},
		{"a", "", "", true},
		{"a b", "b c", "", true},
		{"", "a", "", false},
		{"a", "b", "", false},
		{"a", "A", "", false},
		{"a", "b", "we_a", true},
	} {
		e := Event{Endpoint: c.named, Type: "t", Channels: strings.Fields(c.event)}
		if Selects(e, "we_a", []string{"*"}, strings.Fields(c.endpoint)) != c.selected {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func TestOnlyALimitMakesAnEventTooEarly(t *testing.T) {
	if TooEarly(-1, 0) || TooEarly(5, 5) || !TooEarly(4, 5) {
		t.Errorf("with no limit: %t; at it: %t; before it: %t", TooEarly(-1, 0), TooEarly(5, 5), TooEarly(4, 5))
	}
}

func TestOnlyLiveEventsAreOrdered(t *testing.T) {
	e := &event.Event{Tenant: "acme", ID: "evt_1", Type: "order.paid", ContentType: "text/xml"}
	for origin, order := range map[model.Origin]struct{ key, sequence string }{
		model.OriginEvent:  {"order-7", model.SequenceOf("order-7")},
		model.OriginResend: {key: "order-7"},
		model.OriginReplay: {key: "order-7"},
		model.OriginPing:   {},
	} {
		got := NewDelivery(origin, e, 500, 1000, time.Second)
		Address(&got, "we_a", 3, 0, &model.Policy{Ordered: true, Keyed: true}, "order-7")
		want := model.Delivery{
			Origin: origin, Revision: 3, EventTime: 500, Made: 1000, Deadline: 2000, Endpoint: "we_a", Tenant: "acme",
			EventID: "evt_1", EventType: "order.paid", ContentType: "text/xml", Key: order.key, Sequence: order.sequence,
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		Address(&got, "we_b", 4, 0, &model.Policy{}, "order-7")
		if got.Key != "" || got.Sequence != "" {
			t.Errorf("the next endpoint's delivery kept the order of the last: %+v", got)
		}
	}
}
