package replay

import (
	"context"
	"errors"

	"hooklane/controlplane/history"
	"hooklane/controlplane/store"
	"hooklane/internal/contract"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// maxStepBytes bounds the payloads that one step holds.
const maxStepBytes = 8 << 20

// send takes one step of a job for one endpoint.
func (s *Service) send(ctx context.Context, job *store.Replay, st *state) error {
	to, err := s.cfg.Registry.Endpoint(ctx, job.Scope, job.Endpoint)
	switch {
	case errors.Is(err, store.ErrNotFound):
		job.Status, job.Message = store.ReplayFailed, "the endpoint was deleted"
		return nil
	case err != nil:
		return err
	case !to.Status.Collects():
		job.Status, job.Message = store.ReplayFailed, "the endpoint is "+string(to.Status)+": enable it, and replay again"
		return nil
	}
	quota, err := s.quota(ctx, &st.pace, to.Health == model.Healthy)
	if quota == 0 {
		job.Message = "waiting for the endpoint to take what has been sent"
		return err
	}
	settings, err := s.cfg.Registry.Tenant(ctx, job.Scope.Tenant())
	if err != nil {
		return err
	}
	tenant, err := s.cfg.History.Tenant(ctx, s.cfg.Store.DataKeys, job.Scope.Tenant())
	if err != nil {
		return err
	}
	sel := selection{
		ReplayRequest: job.ReplayRequest, reach: st.reach, history: s.cfg.History, deliverFrom: settings.DeliverFrom,
		sentAhead: st.Ahead.After,
	}
	if sel.picker, err = s.newPicker(ctx, tenant, &to); err != nil {
		return err
	}
	wanted := quota
	if to.Format != nil && to.Format.Filter != "" { // it may take few of them
		wanted = max(quota, batchRows)
	}
	found, through, err := sel.find(ctx, st.After, wanted)
	if err != nil {
		return err
	}
	if st.lacksEvents {
		found, through = untilUnrecorded(found, through)
	}
	return s.sendFound(ctx, job, st, &sel, found, through, quota)
}

// sendFound moves the job past as many candidates as one step can hold, and may send.
func (s *Service) sendFound(
	ctx context.Context, job *store.Replay, st *state, sel *selection, found []candidate, through *model.Place, quota int,
) error {
	var events []history.Event
	for _, c := range found {
		if c.wanted {
			events = append(events, c.event)
		}
	}
	contents, err := sel.tenant.Contents(ctx, events, maxStepBytes)
	if err != nil {
		return err
	}
	format := contract.NewFormat(sel.to.Format)
	var out stream.RecordBuffer
	var last mark
	sent := 0
	for _, c := range found {
		if c.wanted && (len(contents) == 0 || sent == quota) {
			through = new(st.After)
			break
		}
		job.Scanned, st.After = job.Scanned+1, c.place
		if !c.wanted {
			continue
		}
		d := s.delivery(model.OriginReplay, sel.to, &c.event, contents[0].OrderingKey, c.delivery.Attempts)
		renderer := sel.renderer(&c.event, contents[0])
		switch {
		case contents[0].Envelope == nil:
			job.Expired++
		case c.delivery.At == 0 && renderer.Validate() != nil: // the history has what intake refused, too
		case renderer.Fill(d, format):
			out.Add(s.cfg.Names.Deliveries, d.Endpoint, d.Append)
			sent++
			// A new run says more of the endpoint's pace than a run that is only brought forward.
			if m := s.markOf(d, &c); m.Waiting == 0 || last.Delivery == "" || last.Waiting != 0 {
				last = m
			}
		}
		contents = contents[1:]
	}
	if err := s.producePaced(ctx, out.Records()); err != nil {
		return err
	}
	s.sent.Add(sent)
	job.Sent += int64(sent)
	if sent > 0 {
		st.Marks = append(st.Marks, last)
	} else {
		job.Due, st.Clean = now(), 0 // looking costs the endpoint nothing, and proves nothing of it
	}
	if through == nil {
		job.Status = store.ReplayCompleted
	} else {
		st.After = *through
	}
	return nil
}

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
	ended := d.Status == model.DeliveryFailed && d.Deadline > m.Deadline
	return d.Attempts > m.Attempts || ended || now() >= m.Until
}

// quota returns how many deliveries the next step may send.
func (s *Service) quota(ctx context.Context, p *pace, healthy bool) (int, error) {
	for len(p.Marks) > 0 {
		m := p.Marks[0]
		d, err := s.cfg.History.Delivery(ctx, m.Delivery)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return 0, err
		}
		if !m.passed(&d) {
			break
		}
		p.Marks = p.Marks[1:]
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
