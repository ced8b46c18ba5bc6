package replay

import (
	"context"
	"errors"

	"hooklane/controlplane/history"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

const (
	// maxAhead is how many steps' deliveries may wait for their first attempt.
	maxAhead = 4
	// rampSteps in a row, with the endpoint healthy and keeping up, double the rate.
	rampSteps = 5
)

// pace finds how fast an endpoint takes a replay.
type pace struct {
	Rate  int    `json:"rate,omitempty"`
	Clean int    `json:"clean,omitempty"` // steps since the rate changed
	Marks []mark `json:"marks,omitempty"`
}

// mark is the last delivery of a step, and the attempts that it had had.
type mark struct {
	Delivery string       `json:"delivery"`
	Attempts int64        `json:"attempts"`
	Deadline model.Millis `json:"deadline"`          // of the run before
	Until    model.Millis `json:"until"`             // after it, the history can show no attempt of this run
	Waiting  int64        `json:"waiting,omitempty"` // if it was pending, the version of that state
	Sent     int64        `json:"sent,omitempty"`    // in its step
}

func (s *Service) markOf(sent *model.Delivery, c *candidate) mark {
	m := mark{
		Delivery: model.DeliveryID(sent.Tenant, sent.EventID, sent.Endpoint), Attempts: c.delivery.Attempts,
		Deadline: c.delivery.Deadline, Until: min(sent.Deadline, s.cfg.History.KeptUntil(c.event.Place)),
	}
	if c.delivery.Status == model.DeliveryPending {
		m.Waiting = c.delivery.Version
	}
	return m
}

// passed reports whether the lane has got to the delivery of a mark. For a delivery that was waiting, any new
// outcome will do: the replay adds nothing to the lane, and the delivery may have to wait on, as for its turn in an order.
func (m *mark) passed(d *history.Delivery) bool {
	if m.Waiting != 0 && d.Version > m.Waiting {
		return true
	}
	ended := (d.Status == model.DeliveryFailed || d.Status == model.DeliveryCancelled) && d.Deadline > m.Deadline
	return d.Attempts > m.Attempts || ended || now() >= m.Until
}

func (s *Service) dropPassedMarks(ctx context.Context, p *pace) error {
	for len(p.Marks) > 0 {
		m := p.Marks[0]
		d, err := s.cfg.History.Delivery(ctx, m.Delivery)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if !m.passed(&d) {
			break
		}
		p.Marks = p.Marks[1:]
	}
	return nil
}

// quota returns how many deliveries the next step may send.
func (s *Service) quota(ctx context.Context, p *pace, healthy bool) (int, error) {
	if err := s.dropPassedMarks(ctx, p); err != nil {
		return 0, err
	}
	p.Clean++
	switch {
	case len(p.Marks) >= maxAhead:
		p.Rate, p.Clean = max(p.Rate/2, s.cfg.Rate), 0
		return 0, nil
	case !healthy || p.Rate == 0:
		p.Rate, p.Clean = s.cfg.Rate, 0
	case p.Clean >= rampSteps:
		p.Rate, p.Clean = min(2*p.Rate, s.cfg.MaxRate), 0
	}
	return p.Rate, nil
}
