package replay

import (
	"context"
	"errors"

	"hooklane/controlplane/history"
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
	Deadline model.Millis `json:"deadline"` // of the run before
	Until    model.Millis `json:"until"`    // after it, the history can show no attempt of this run
}

// quota returns how many deliveries the next step may send.
func (s *Service) quota(ctx context.Context, p *pace, healthy bool) (int, error) {
	for len(p.Marks) > 0 {
		m := p.Marks[0]
		d, err := s.cfg.History.Delivery(ctx, m.Delivery)
		if err != nil && !errors.Is(err, history.ErrNotFound) {
			return 0, err
		}
		if ended := d.Status == model.DeliveryFailed && d.Deadline > m.Deadline; d.Attempts <= m.Attempts && !ended && now() < m.Until {
			break
		}
		p.Marks = p.Marks[1:]
	}
	switch p.Clean++; {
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
