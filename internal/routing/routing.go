// Package routing decides which endpoints get an event, and builds the deliveries.
//
// Intake routes live events with it, and the control plane routes resends, replays and pings with it, so the two
// cannot disagree. A delivery is built in three steps: NewDelivery for the event, Address for each endpoint,
// and contract.Event.Fill for the body, which also applies the endpoint's filter.
//
// Intake calls these functions for every endpoint of every event, so they take plain values and keep none.
package routing

import (
	"slices"
	"strings"
	"time"

	"hooklane/internal/event"
	"hooklane/internal/model"
)

// Names reports whether an event is addressed to an endpoint. named is the event's endpoint field.
func Names(named, endpointID string) bool { return strings.EqualFold(named, endpointID) }

// Allows reports whether an event may be sent to an endpoint at all, even by hand.
// An event that names an endpoint never goes to another.
func Allows(named, endpointID string) bool { return named == "" || Names(named, endpointID) }

// Event is what decides which endpoints get an event, apart from their filters.
type Event struct {
	Endpoint, Type string
	Channels       []string
}

// Selects reports whether an endpoint gets an event without being asked. Either the event names the endpoint,
// or it names none, has a type that the endpoint subscribes to, and shares one of the endpoint's channels if that
// has any. The endpoint's status is the caller's to check.
func Selects(e Event, endpointID string, subscriptions, channels []string) bool {
	if e.Endpoint != "" {
		return Names(e.Endpoint, endpointID)
	}
	shared := func(channel string) bool { return slices.Contains(e.Channels, channel) }
	return model.Matches(subscriptions, e.Type) && (len(channels) == 0 || slices.ContainsFunc(channels, shared))
}

// TooEarly reports whether an event was recorded before from, such as its tenant's DeliverFrom.
// A zero from is no limit, even for a record that has no timestamp.
func TooEarly(recorded, from model.Millis) bool { return from != 0 && recorded < from }

// NewDelivery returns a delivery that has no endpoint and no body yet. It reads the event's Tenant, ID, Type and
// ContentType. recorded is the timestamp of the event's record, and lifetime is the time from now to the deadline.
func NewDelivery(origin model.Origin, e *event.Event, recorded, now model.Millis, lifetime time.Duration) model.Delivery {
	return model.Delivery{
		Origin: origin, EventTime: recorded, Made: now, Deadline: now.Add(lifetime),
		Tenant: e.Tenant, EventID: e.ID, EventType: e.Type, ContentType: e.ContentType,
	}
}

// Address points a delivery at an endpoint as of a revision. It may be called again for the next endpoint.
func Address(d *model.Delivery, endpointID string, revision int64, moves int, policy *model.Policy, orderingKey string) {
	d.Endpoint, d.Revision, d.Moves = endpointID, revision, moves
	d.Key, d.Sequence = "", ""
	// A ping goes around the lanes, and must not wait behind the events in a receiver's queue either.
	if d.Origin != model.OriginPing {
		d.Key = policy.KeyOf(d.Tenant, orderingKey)
	}
	// A resend or a replay is unordered, since the later events of its sequence have gone ahead of it.
	if policy.Ordered && d.Origin == model.OriginEvent {
		d.Sequence = model.SequenceOf(orderingKey)
	}
}
