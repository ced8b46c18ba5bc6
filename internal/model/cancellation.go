package model

import (
	"slices"
	"strings"
	"time"
)

// Cancellation names events that must not be sent. Each field that is set narrows it.
type Cancellation struct {
	Tenant       string   `json:"tenant,omitempty"`
	TenantPrefix string   `json:"tenant_prefix,omitempty"`
	Endpoint     string   `json:"endpoint,omitempty"`
	From         Millis   `json:"from_ms,omitempty"`
	To           Millis   `json:"to_ms"`               // left out of the window
	Types        []string `json:"types,omitempty"`     // as ParsePattern returns them
	EventIDs     []string `json:"event_ids,omitempty"` // sorted

	Erases bool `json:"erases,omitempty"` // it stands for a payload that was erased, and cannot be undone

	Created Millis `json:"created_ms"`
	Undone  Millis `json:"undone_ms,omitempty"`
	Expires Millis `json:"expires_ms"` // by then no copy of its events is left to send
}

// Sendable is what a Cancellation goes by: an event, or its delivery to one endpoint.
type Sendable struct {
	Tenant, EventID, EventType string
	Endpoint                   string // empty for the event as a whole
	Stamp                      Millis // the timestamp of the event's record
	Seen                       Millis // when Hooklane read that record; zero if that is not known
}

// Sendable returns what a Cancellation goes by.
func (d *Delivery) Sendable() Sendable {
	s := Sendable{Tenant: d.Tenant, EventID: d.EventID, EventType: d.EventType, Endpoint: d.Endpoint, Stamp: d.EventTime}
	if d.Origin == OriginEvent || !d.EventTime.IsRealTime() {
		s.Seen = d.Made
	}
	return s
}

// Covers reports whether the cancellation names something, whether or not it has been undone.
func (c *Cancellation) Covers(s Sendable) bool {
	if !c.coversTime(s) || !c.Concerns(s.Tenant, s.Endpoint) {
		return false
	}
	_, listed := slices.BinarySearch(c.EventIDs, s.EventID)
	return (listed || len(c.EventIDs) == 0) && (len(c.Types) == 0 || Matches(c.Types, s.EventType))
}

// Concerns reports whether the cancellation may cover anything that is for an endpoint.
func (c *Cancellation) Concerns(tenant, endpoint string) bool {
	return (c.Tenant == "" || c.Tenant == tenant) && strings.HasPrefix(tenant, c.TenantPrefix) &&
		(c.Endpoint == "" || c.Endpoint == endpoint)
}

// coversTime goes by the record's timestamp. A producer may set that to anything, so
// one that is ahead or over a day old also counts as the time when it was read. One that is
// no time at all counts only as that, or a window with no start would cover every later event too.
func (c *Cancellation) coversTime(s Sendable) bool {
	inWindow := func(at Millis) bool { return (c.From == 0 || at >= c.From) && at < c.To }
	if s.Seen != 0 && !s.Stamp.IsRealTime() {
		return inWindow(s.Seen)
	}
	implausible := s.Seen != 0 && (s.Stamp > s.Seen || s.Stamp < s.Seen.Add(-24*time.Hour))
	return inWindow(s.Stamp) || implausible && inWindow(s.Seen)
}

// IsRealTime is false for a record's timestamp that is absent, or in seconds.
func (m Millis) IsRealTime() bool {
	const year2001 = 978_307_200_000
	return m >= year2001
}

// Reason returns why the deliveries that it covers are not sent.
func (c *Cancellation) Reason() Reason {
	if c.Erases {
		return ReasonErased
	}
	return ReasonCancelled
}
