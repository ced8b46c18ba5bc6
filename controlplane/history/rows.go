package history

import (
	"cmp"
	"strconv"

	"hooklane/internal/model"
)

// row is implemented by a pointer to each kind of row.
type row interface {
	place() *model.Place
	// appendFields appends pointers to the values of its table's columns.
	appendFields(to []any) []any
}

func fieldsOf(r row) []any { return r.appendFields(nil) }

// Event is an event without its payload. Its Place has the time that it is filed under; see timestamps.go.
type Event struct {
	model.Place
	Tenant      string
	Type        string
	Created     int64  // its own created_at, in Unix microseconds
	Endpoint    string // if set, the only endpoint that it was for
	ContentType string // empty means application/json
	Wrapped     bool   // its body is Hooklane's envelope
	Source      int64  // stands for the partition that it was read from
	Offset      int64
	Stamp       model.Millis // as stored; use Timestamp
	ResourceID  string       // empty if it has none that can be searched by
	tags        string       // joined by tagSeparator
	channels    string       // likewise
}

func (e *Event) place() *model.Place { return &e.Place }
func (e *Event) appendFields(to []any) []any {
	return append(to,
		&e.At, &e.ID, &e.Tenant, &e.Type, &e.Created, &e.Endpoint, &e.ContentType, &e.Wrapped, &e.Source, &e.Offset, &e.Stamp,
		&e.ResourceID, &e.tags, &e.channels,
	)
}

// Sendable returns what a cancellation goes by.
func (e *Event) Sendable() model.Sendable {
	return model.Sendable{Tenant: e.Tenant, EventID: e.ID, EventType: e.Type, Stamp: e.Timestamp(), Seen: e.Filed()}
}

// payload is an event's content: packed, compressed, then sealed.
type payload struct {
	model.Place // as payloadOf returns it
	tenant      string
	sealed      []byte
	// Its record. Both are zero in the rows of version 1.
	source, offset int64
}

// isOf is false if two records met in one slot, and the event's row is one's but the payload the other's.
func (p *payload) isOf(e *Event) bool {
	return p.source == 0 || p.source == e.Source && p.offset == e.Offset
}

// payloadOf names the payload of one copy of an event, so that reading it loads no other's.
func payloadOf(e *Event) model.Place {
	return model.Place{At: e.At, ID: e.ID + " " + strconv.FormatInt(e.At, 36)}
}

func (p *payload) place() *model.Place { return &p.Place }
func (p *payload) appendFields(to []any) []any {
	return append(to, &p.At, &p.ID, &p.tenant, &p.sealed, &p.source, &p.offset)
}

// source says that a tenant has had events from a partition.
type source struct {
	tenant string
	source int64
}

func (*source) place() *model.Place           { return new(model.Place) }
func (s *source) appendFields(to []any) []any { return append(to, &s.tenant, &s.source) }

// AttemptStatus says whether the receiver accepted a request.
type AttemptStatus string

// The statuses of an attempt.
const (
	Succeeded AttemptStatus = "succeeded"
	Failed    AttemptStatus = "failed"
)

// Attempt is one request. Its Place has the time of its start.
type Attempt struct {
	model.Place
	Tenant, Endpoint, EventID string

	Status     AttemptStatus
	Number     int64
	Trigger    model.Trigger
	DurationMS int64
	EgressIP   string
	StatusCode int64
	Fault      model.Fault
	Message    string
	Location   string
	Snippet    string
	Next       model.Millis
	Recipe     string // as in model.Result
	Checksum   int64  // likewise; zero if it is not known
}

func (a *Attempt) place() *model.Place { return &a.Place }
func (a *Attempt) appendFields(to []any) []any {
	return append(to,
		&a.At, &a.ID, &a.Tenant, &a.Endpoint, &a.EventID, &a.Status, &a.Number, &a.Trigger,
		&a.DurationMS, &a.EgressIP, &a.StatusCode, &a.Fault, &a.Message, &a.Location, &a.Snippet, &a.Next,
		&a.Recipe, &a.Checksum,
	)
}

// AttemptOf returns the attempt that an outcome reports.
func AttemptOf(o *model.Outcome) Attempt {
	r := &o.Result
	a := Attempt{
		Place: model.Place{At: r.StartedAt.UnixMicro(), ID: o.AttemptID}, Number: int64(max(o.Attempts, 1)),
		Tenant: o.Tenant, Endpoint: o.Endpoint, EventID: o.EventID, Trigger: o.Trigger, Next: o.Next,
		Status: Failed, DurationMS: r.Duration.Milliseconds(), StatusCode: int64(r.StatusCode), Fault: r.Fault,
		Message: r.Message, Location: r.Location, Snippet: r.Snippet, Recipe: r.Recipe, Checksum: int64(r.Checksum),
	}
	if r.Delivered() {
		a.Status = Succeeded
	}
	if r.EgressIP.IsValid() {
		a.EgressIP = r.EgressIP.String()
	}
	return a
}

// Delivery is where an event stands with an endpoint, over all its runs. Its Place has
// the time that it is filed under. Once delivered, it stays so.
type Delivery struct {
	model.Place
	Tenant, Endpoint, EventID, EventType string

	Status   model.DeliveryStatus
	Attempts int64
	Next     model.Millis
	Deadline model.Millis
	Reason   model.Reason // why it failed, or was cancelled
	Version  int64        // of two states, the state with the higher version holds
	Stamp    model.Millis // as stored; use Timestamp

	// reportedBy, if set, is an attempt in the same batch. A store may keep the two in one row.
	reportedBy *Attempt
}

func (d *Delivery) place() *model.Place { return &d.Place }
func (d *Delivery) appendFields(to []any) []any {
	return append(to,
		&d.At, &d.ID, &d.Tenant, &d.Endpoint, &d.EventID, &d.EventType,
		&d.Status, &d.Attempts, &d.Next, &d.Deadline, &d.Reason, &d.Version, &d.Stamp,
	)
}

// Sendable returns what a cancellation goes by.
func (d *Delivery) Sendable() model.Sendable {
	return model.Sendable{
		Tenant: d.Tenant, Endpoint: d.Endpoint, EventID: d.EventID, EventType: d.EventType, Stamp: d.Timestamp(), Seen: d.Filed(),
	}
}

// deliveryOf returns the state that an outcome reports. Its version is
//
//	+-----------+--------------+----------+------+
//	| delivered | milliseconds | attempts | ends |
//	|   1 bit   |      44      |    12    |  1   |
//	+-----------+--------------+----------+------+
func deliveryOf(o *model.Outcome) Delivery {
	d := Delivery{
		Place:  model.Place{At: o.EventTime.Micros(), ID: model.DeliveryID(o.Tenant, o.EventID, o.Endpoint)},
		Tenant: o.Tenant, Endpoint: o.Endpoint, EventID: o.EventID, EventType: o.EventType, Stamp: stampColumn(o.EventTime),
		Status: o.Status, Attempts: int64(o.Attempts), Next: o.Next, Deadline: o.Deadline, Reason: o.Reason,
		Version: int64(o.Time)<<13 | int64(min(o.Attempts, 1<<12-1))<<1,
	}
	if o.Kind == model.OutcomeDead || o.Kind == model.OutcomeCancelled {
		d.Version |= 1
	}
	if o.Status == model.DeliveryDelivered {
		d.Version |= 1 << 57
	}
	return d
}

// merge returns what two states of a delivery add up to, in either order.
func (d Delivery) merge(other Delivery) Delivery {
	if cmp.Or(cmp.Compare(other.Version, d.Version), cmp.Compare(other.At, d.At)) > 0 {
		d, other = other, d
	}
	d.Attempts = max(d.Attempts, other.Attempts)
	return d
}
