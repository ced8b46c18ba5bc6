package replay

import (
	"context"
	"errors"

	"hooklane/controlplane/history"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/contract"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// maxStepBytes bounds the payloads that one step holds.
const maxStepBytes = 8 << 20

// send takes one step of a job for one endpoint.
func (s *Service) send(ctx context.Context, job *store.Replay, st *state) error {
	sel, err := s.newSelection(ctx, job, job.ReplayRequest, st.reach)
	if sel == nil {
		return err
	}
	sel.sentAhead = st.Ahead.After
	if err := st.Count.countAhead(ctx, sel, st.After); err != nil {
		return err
	}
	done, err := s.sendNext(ctx, job, st, sel, &st.After)
	if done {
		job.Status = store.JobCompleted
	}
	return err
}

// newSelection returns nil after an error, and also if it has ended the job because the endpoint takes no events.
func (s *Service) newSelection(ctx context.Context, job *store.Replay, request store.ReplayRequest, r reach) (*selection, error) {
	to, err := s.cfg.Registry.Endpoint(ctx, job.Scope, job.Endpoint)
	switch {
	case errors.Is(err, store.ErrNotFound):
		job.Status, job.Message = store.JobFailed, "the endpoint was deleted"
		return nil, nil
	case err != nil:
		return nil, err
	case !to.Status.Collects():
		job.Status, job.Message = store.JobFailed, "the endpoint is "+string(to.Status)+": enable it, and replay again"
		return nil, nil
	}
	settings, err := s.cfg.Registry.Tenant(ctx, to.Tenant)
	if err != nil {
		return nil, err
	}
	tenant, err := s.cfg.History.Tenant(ctx, s.cfg.Store.DataKeys, to.Tenant)
	if err != nil {
		return nil, err
	}
	sel := &selection{ReplayRequest: request, reach: r, history: s.cfg.History, deliverFrom: settings.DeliverFrom}
	if request.Undoes != "" {
		rule, err := s.cfg.Registry.Cancellation(ctx, tenancy.All(), request.Undoes)
		if errors.Is(err, store.ErrNotFound) {
			job.Status, job.Message = store.JobFailed, "the cancellation has expired"
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		sel.undone = rule.Cancellation
	}
	if sel.picker, err = s.newPicker(ctx, tenant, &to); err != nil {
		return nil, err
	}
	return sel, nil
}

// sendNext sends what the endpoint has room for, and moves after past that. It reports whether nothing is left.
func (s *Service) sendNext(
	ctx context.Context, job *store.Replay, st *state, sel *selection, after *model.Place,
) (done bool, _ error) {
	quota, err := s.quota(ctx, &st.pace, sel.to.Health == model.Healthy)
	if quota == 0 {
		job.Message = "waiting for the endpoint to take what has been sent"
		return false, err
	}
	wanted := quota
	if sel.to.Format != nil && sel.to.Format.Filter != "" { // it may take few of them
		wanted = max(quota, batchRows)
	}
	found, through, err := sel.find(ctx, *after, wanted)
	if err != nil {
		return false, err
	}
	if sel.lacksEvents {
		found, through = untilUnrecorded(found, through)
	}
	passed, err := s.sendFound(ctx, job, st, sel, found, quota)
	switch {
	case err != nil:
		return false, err
	case passed > 0 && (passed < len(found) || through == nil):
		*after = found[passed-1].place
	case through != nil && passed == len(found):
		*after = *through
	}
	return through == nil && passed == len(found), nil
}

// sendFound deals with as many candidates as one step can hold and may send, and returns their number.
func (s *Service) sendFound(
	ctx context.Context, job *store.Replay, st *state, sel *selection, found []candidate, quota int,
) (passed int, _ error) {
	var events []history.Event
	for _, c := range found {
		if c.wanted {
			events = append(events, c.event)
		}
	}
	contents, err := sel.tenant.Contents(ctx, events, maxStepBytes)
	if err != nil {
		return 0, err
	}
	format := contract.NewFormat(sel.to.Format)
	var out stream.RecordBuffer
	var last mark
	sent := 0
	for _, c := range found {
		if c.wanted && (len(contents) == 0 || sent == quota) {
			break
		}
		passed++
		job.Scanned++
		if c.cancelled {
			job.Cancelled++
		}
		if !c.wanted {
			continue
		}
		st.Count.Passed++
		d := s.delivery(model.OriginReplay, sel.to, &c.event, contents[0].OrderingKey, c.delivery.Attempts)
		renderer := sel.renderer(&c.event, contents[0])
		switch {
		case contents[0].Envelope == nil:
			job.Expired++
		case c.delivery.At == 0 && renderer.Validate() != nil: // the history has what intake refused, too
		case renderer.Fill(d, format):
			s.add(&out, sel.to, d)
			sent++
			// A new run says more of the endpoint's pace than a run that is only brought forward.
			if m := s.markOf(d, &c); m.Waiting == 0 || last.Delivery == "" || last.Waiting != 0 {
				last = m
			}
		}
		contents = contents[1:]
	}
	if err := s.producePaced(ctx, out.Records()); err != nil {
		return 0, err
	}
	s.sent.Add(sent)
	job.Sent += int64(sent)
	if sent > 0 {
		last.Sent = int64(sent)
		st.Marks = append(st.Marks, last)
	} else {
		job.Due, st.Clean = now(), 0 // looking costs the endpoint nothing, and proves nothing of it
	}
	return passed, nil
}
