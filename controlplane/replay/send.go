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
	sel := selection{ReplayRequest: job.ReplayRequest, reach: st.reach, history: s.cfg.History, deliverFrom: settings.DeliverFrom}
	if sel.picker, err = s.newPicker(ctx, tenant, &to); err != nil {
		return err
	}
	wanted := quota
	if to.Form != nil && to.Form.Filter != "" { // it may take few of them
		wanted = max(quota, stride)
	}
	found, through, err := sel.find(ctx, st.After, wanted)
	if err != nil {
		return err
	}
	return s.sendFound(ctx, job, st, &sel, found, through, quota)
}

// sendFound moves the job past as many candidates as one step can hold, and may send.
func (s *Service) sendFound(ctx context.Context, job *store.Replay, st *state, sel *selection, found []candidate, through *model.Place, quota int) error {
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
	form := contract.NewForm(sel.to.Form)
	var out stream.Outbox
	var last mark
	sent := 0
	for _, c := range found {
		if c.wanted && (len(contents) == 0 || sent == quota) {
			through = new(st.After)
			break
		}
		if job.Scanned, st.After = job.Scanned+1, c.place; !c.wanted {
			continue
		}
		d := s.delivery(model.OriginReplay, sel.to, &c.event, contents[0].OrderingKey, c.delivery.Attempts)
		forms := sel.formsOf(&c.event, contents[0])
		switch {
		case contents[0].Envelope == nil:
			job.Expired++
		case c.delivery.At == 0 && forms.Validate() != nil: // the history has what intake refused, too
		case forms.Fill(d, form):
			out.Add(s.cfg.Names.Deliveries, d.Endpoint, d.Append)
			sent++
			// A new run says more of the endpoint's pace than one that is only brought forward.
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
	if job.Sent += int64(sent); sent > 0 {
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
