package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/cancellation"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/routing"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/window"
)

const brokerTimeout = 5 * time.Second

// The errors that callers can act on.
var (
	ErrPayloadExpired = errors.New("the event's payload has expired, so it cannot be sent again")
	ErrPayloadErased  = errors.New("the event's payload has been erased, so it is neither shown nor sent")
	ErrCancelled      = errors.New("the event has been cancelled, so it is not sent")
	ErrFiltered       = errors.New("the endpoint's filter does not take this event")
	ErrNotItsEvent    = errors.New("the history has no event with this id that was meant for this endpoint: " +
		"publish it again, with the endpoint's id in endpoint")
	ErrBroker = errors.New("the broker did not answer")
)

// ErrorOf returns why a rule keeps an event from being sent, or nil for a nil rule.
func ErrorOf(rule *cancellation.Rule) error {
	switch {
	case rule == nil:
		return nil
	case rule.Erases:
		return ErrPayloadErased
	}
	return fmt.Errorf("%w unless the operator undoes %s", ErrCancelled, rule.ID)
}

// WhyNoPayload returns the error for an event whose content is zero.
func WhyNoPayload(ctx context.Context, t history.Tenant, eventID string) error {
	erased, err := t.Erased(ctx, eventID)
	if len(erased) > 0 {
		return ErrPayloadErased
	}
	return cmp.Or(err, ErrPayloadExpired)
}

var errNodesBusy = errors.New("the nodes have no room for paced deliveries")

// Config holds what New needs.
type Config struct {
	Registry *registry.Registry
	Store    *store.Store
	History  *history.History // nil: only ResendDeadLetter may be used
	Stream   stream.Stream
	Names    stream.Names
	Window   *window.Window // nil: replays are not paced by what the nodes read
	// Nodes returns what the nodes have now: the external topics that the history is made
	// from, and the time from sending again to the new deadline.
	Nodes func() (external source.Set, retryWindow time.Duration)

	MaxEventBytes int // the limit of a body that was converted to another version

	Rate, MaxRate int           // deliveries in a step: at first, and at most
	Step          time.Duration // zero: a second
	Lease         time.Duration // after this long, another replica takes a step over; zero: 30 s

	Metrics *metrics.Set
	Logger  *slog.Logger
}

// Service is safe for concurrent use. Jobs move only while some replica runs Run.
type Service struct {
	cfg            Config
	sent, failures *metrics.Counter
}

// New returns a Service.
func New(cfg Config) *Service {
	cfg.Step, cfg.Lease = cmp.Or(cfg.Step, time.Second), cmp.Or(cfg.Lease, 30*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	set := cmp.Or(cfg.Metrics, metrics.NewSet())
	return &Service{
		cfg:      cfg,
		sent:     set.GetOrCreateCounter("hooklane_replay_deliveries_total"),
		failures: set.GetOrCreateCounter("hooklane_replay_errors_total"),
	}
}

func now() model.Millis { return model.MillisOf(time.Now()) }

// Sources returns the external topics. A nil Service knows of none.
func (s *Service) Sources() source.Set {
	if s == nil {
		return nil
	}
	external, _ := s.cfg.Nodes()
	return external
}

// Resend sends an endpoint the event that it had, or should have had, under the id of e. A node brings
// the delivery forward if it is waiting, and otherwise starts a new run of it.
func (s *Service) Resend(ctx context.Context, t history.Tenant, e history.Event, to *registry.Endpoint) error {
	id := e.ID
	r, err := s.lookUp(ctx, t, id, to)
	if err != nil {
		return err
	}
	if r.delivery.ID != "" {
		e, err = r.ofDelivery(ctx, r.copies, &r.delivery)
	} else {
		e, err = r.first(ctx, r.copies, id, r.isRouted)
		if err == nil && e.ID == "" { // a resend needs no subscription
			e, err = r.first(ctx, r.copies, id, func(e *history.Event) bool { return routing.Allows(e.Endpoint, to.ID) })
		}
	}
	if err != nil || e.ID == "" {
		return cmp.Or(err, ErrNotItsEvent)
	}
	return s.resend(ctx, &r, &e)
}

// recorded is what the history has of one event id and one endpoint.
type recorded struct {
	picker
	copies   history.Copies
	delivery history.Delivery // zero if there is none
}

func (s *Service) lookUp(ctx context.Context, t history.Tenant, eventID string, to *registry.Endpoint) (r recorded, err error) {
	if r.picker, err = s.newPicker(ctx, t, to); err != nil {
		return r, err
	}
	if r.copies, err = t.Copies(ctx, eventID); err != nil {
		return r, err
	}
	id := model.DeliveryID(to.Tenant, eventID, to.ID)
	found, err := s.cfg.History.DeliveriesByID(ctx, id)
	r.delivery = found[id]
	return r, err
}

func (s *Service) resend(ctx context.Context, r *recorded, e *history.Event) error {
	if err := r.checkNotCancelled(e, &r.delivery); err != nil {
		return err
	}
	contents, err := r.tenant.Contents(ctx, []history.Event{*e}, 1)
	if err != nil {
		return err
	}
	if contents[0].Envelope == nil {
		return WhyNoPayload(ctx, r.tenant, e.ID)
	}
	d := s.delivery(model.OriginResend, r.to, e, contents[0].OrderingKey, r.delivery.Attempts)
	if !r.renderer(e, contents[0]).Fill(d, contract.NewFormat(r.to.Format)) {
		return ErrFiltered
	}
	return s.sendOne(ctx, r.to, d)
}

// delivery returns a delivery that has no body yet. attempts must be the count that the history had,
// since a node tells by that count which attempts the sender had not yet seen.
func (s *Service) delivery(
	origin model.Origin, to *registry.Endpoint, e *history.Event, orderingKey string, attempts int64,
) *model.Delivery {
	_, retryWindow := s.cfg.Nodes()
	sent := event.Event{Tenant: to.Tenant, ID: e.ID, Type: e.Type, ContentType: e.ContentType}
	d := routing.NewDelivery(origin, &sent, e.Timestamp(), now(), retryWindow)
	routing.Address(&d, to.ID, to.Revision, s.cfg.Registry.PlacementOf(to).Moves, &to.Policy, orderingKey)
	d.Prior = int(attempts)
	return &d
}

func (s *Service) sendOne(ctx context.Context, to *registry.Endpoint, d *model.Delivery) error {
	var out stream.RecordBuffer
	s.add(&out, to, d)
	return s.produce(ctx, out.Records())
}

func (s *Service) add(out *stream.RecordBuffer, to *registry.Endpoint, d *model.Delivery) {
	out.AddTo(s.cfg.Names.Deliveries, s.cfg.Registry.PlacementOf(to).Partition, d.Endpoint, d.Append)
}

// producePaced keeps live deliveries from waiting behind a replay's.
func (s *Service) producePaced(ctx context.Context, records []stream.Record) error {
	if s.cfg.Window == nil {
		return s.produce(ctx, records)
	}
	waiting, cancel := context.WithTimeout(ctx, s.cfg.Lease/2)
	defer cancel()
	err := s.cfg.Window.Produce(waiting, records, func(part []stream.Record) error { return s.produce(ctx, part) })
	if errors.Is(err, context.DeadlineExceeded) {
		return errNodesBusy
	}
	return err
}

func (s *Service) produce(ctx context.Context, records []stream.Record) error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	return brokerError(s.cfg.Stream.Produce(ctx, records))
}

func brokerError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrBroker
	}
	return err
}

// The errors of ResendDeadLetter.
var (
	ErrContentTypeUnknown = errors.New("the body is not JSON, and the history does not have its content type: " +
		"publish the event again")
	ErrEventUnknown = errors.New("the body must be made again in the endpoint's payload format, " +
		"and the history does not have the event: publish it again")
)

// ResendDeadLetter sends a dead letter's event to its endpoint, as Resend does. If the history lacks it, the letter's
// own bytes go, unless there are none or they may be more than the endpoint's payload format now allows.
func (s *Service) ResendDeadLetter(ctx context.Context, d *model.Dead, to *registry.Endpoint) error {
	r, e, err := s.lookUpDeadLetter(ctx, d, to)
	if err != nil {
		return err
	}
	mustRender := to.Format != nil ||
		d.Reason == model.ReasonRender || d.Reason == model.ReasonFilter || d.Reason == model.ReasonBacklogFull
	switch {
	case e.ID != "":
		err := s.resend(ctx, &r, &e)
		if mustRender || !errors.Is(err, ErrPayloadExpired) {
			return err
		}
	case mustRender:
		return ErrEventUnknown
	default:
		if !json.Valid(d.Value) {
			return ErrContentTypeUnknown
		}
		e = history.Event{Place: model.Place{ID: d.EventID}, Type: d.EventType, Stamp: cmp.Or(d.Recorded, d.Time)}
	}
	if r.delivery.ID != "" {
		e.Stamp = r.delivery.Timestamp()
	}
	again := s.delivery(model.OriginResend, to, &e, "", r.delivery.Attempts)
	again.Body = d.Value
	return s.sendOne(ctx, to, again)
}

// lookUpDeadLetter finds what a dead letter leaves out: the event's content type, and the attempts so far.
// The event and the delivery may each be zero.
func (s *Service) lookUpDeadLetter(
	ctx context.Context, d *model.Dead, to *registry.Endpoint,
) (r recorded, e history.Event, err error) {
	if s.cfg.History == nil {
		return r, e, nil
	}
	t, err := s.cfg.History.Tenant(ctx, s.cfg.Store.DataKeys, d.Tenant)
	if err == nil {
		r, err = s.lookUp(ctx, t, d.EventID, to)
	}
	switch {
	case err != nil:
	case r.delivery.ID != "":
		// A later run may have been of another event under the id. Dead letters of version 1 have no timestamp.
		r.delivery.EventType, r.delivery.Stamp = d.EventType, cmp.Or(d.Recorded, r.delivery.Stamp)
		e, err = r.ofDelivery(ctx, r.copies, &r.delivery)
	default:
		e, err = r.first(ctx, r.copies, d.EventID, func(e *history.Event) bool {
			return e.Type == d.EventType && r.isRouted(e) && (d.Recorded == 0 || d.Recorded == e.Timestamp())
		})
	}
	return r, e, err
}
