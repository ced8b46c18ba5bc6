package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

// The errors of ResendDeadLetter.
var (
	ErrContentTypeUnknown = errors.New("the body is not JSON, and the history does not have its content type: publish the event again")
	ErrEventUnknown       = errors.New("the body must be made anew in the endpoint's form, and the history does not have the event: publish it again")
)

// ResendDeadLetter sends a dead letter's event to its endpoint, as Resend does. If the history lacks it, the letter's
// own bytes go, unless there are none or they may be more than the endpoint's form now lets out.
func (s *Service) ResendDeadLetter(ctx context.Context, d *model.Dead, to *registry.Endpoint) error {
	p, e, before, err := s.recallLetter(ctx, d, to)
	if err != nil {
		return err
	}
	onlyAnew := to.Form != nil || d.Reason == model.ReasonRender || d.Reason == model.ReasonFilter || d.Reason == model.ReasonBacklogFull
	switch {
	case e.ID != "":
		err := s.resend(ctx, &p, &e, before.Attempts)
		if onlyAnew || !errors.Is(err, ErrPayloadExpired) {
			return err
		}
	case onlyAnew:
		return ErrEventUnknown
	default:
		if !json.Valid(d.Value) {
			return ErrContentTypeUnknown
		}
		e = history.Event{Place: model.Place{ID: d.EventID}, Type: d.EventType, Stamp: cmp.Or(d.Recorded, d.Time)}
	}
	if before.ID != "" {
		e.Stamp = before.Timestamp()
	}
	again := s.delivery(model.OriginResend, to, &e, "", before.Attempts)
	again.Body = d.Value
	return s.sendOne(ctx, again)
}

// recallLetter finds what a dead letter leaves out: the event's content type, and the attempts so far.
// The event and the delivery may each be zero.
func (s *Service) recallLetter(ctx context.Context, d *model.Dead, to *registry.Endpoint) (p picker, e history.Event, before history.Delivery, err error) {
	if s.cfg.History == nil {
		return p, e, before, nil
	}
	t, err := s.cfg.History.Tenant(ctx, s.cfg.Store.DataKeys, d.Tenant)
	if err != nil {
		return p, e, before, err
	}
	p, copies, before, err := s.recall(ctx, t, d.EventID, to)
	switch {
	case err != nil:
	case before.ID != "":
		// A later run may have been of another event under the id. Letters of version 1 have no timestamp.
		before.EventType, before.Stamp = d.EventType, cmp.Or(d.Recorded, before.Stamp)
		e, err = p.ofDelivery(ctx, copies, &before)
	default:
		e, err = p.first(ctx, copies, d.EventID, func(e *history.Event) bool {
			return e.Type == d.EventType && p.meant(e) && (d.Recorded == 0 || d.Recorded == e.Timestamp())
		})
	}
	return p, e, before, err
}
