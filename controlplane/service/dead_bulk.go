package service

import (
	"context"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/store"
)

const (
	// One call deals with at most so many letters, and with fewer if they take long.
	resentPerCall, dismissedPerCall = 250, 5000
	bulkTime                        = 20 * time.Second
	// resentPerRead bounds the memory of a call, since a letter may have 10 MiB.
	resentPerRead = 10
)

// DeadSelection names dead letters, or selects among those that are open.
type DeadSelection struct {
	IDs      Optional[[]string] `json:"ids,omitzero" minItems:"1" maxItems:"250" doc:"In place of the filters, and whatever their state."`
	Endpoint Optional[string]   `json:"endpoint,omitzero" minLength:"1"`
	Reason   Optional[string]   `json:"reason,omitzero" minLength:"1"`
	Since    Optional[Instant]  `json:"since,omitzero" doc:"RFC 3339, a date or a Unix time."`
	Until    Optional[Instant]  `json:"until,omitzero"`
	All      bool               `json:"all,omitempty" doc:"Required if there are no ids and no filter."`
	Cursor   string             `json:"cursor,omitempty" doc:"The next_cursor of the call before."`
}

// DeadReport says what a call has done with some dead letters.
type DeadReport struct {
	Done       int             `json:"done"`
	Refused    []RefusedLetter `json:"refused" nullable:"false" doc:"These keep their state."`
	Unlisted   int64           `json:"unlisted,omitempty" doc:"About how many of the newest are still being indexed, and were not looked at."`
	NextCursor *string         `json:"next_cursor" doc:"Unless it is null, there are more: call again with it."`
}

// RefusedLetter says why nothing was done with a dead letter.
type RefusedLetter struct {
	ID      string `json:"id"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// note counts a letter's result. It returns the error if that is not about the letter, and must end the call.
func (r *DeadReport) note(c *call, id string, err error) error {
	if err == nil {
		r.Done++
		return nil
	}
	e := c.explain(err)
	if e.Kind == KindUnavailable || e.Kind == KindInternal {
		return e
	}
	r.Refused = append(r.Refused, RefusedLetter{id, e.Code, e.Message})
	return nil
}

// filter returns the filter of a selection that has no IDs.
func (sel DeadSelection) filter(ctx context.Context, c *call) (store.DeadFilter, error) {
	q := DeadQuery{
		Endpoint: sel.Endpoint.Value, Reason: sel.Reason.Value, Since: string(sel.Since.Value), Until: string(sel.Until.Value),
	}
	narrowed := q != DeadQuery{}
	switch {
	case sel.IDs.HasValue() && (narrowed || sel.All):
		return store.DeadFilter{}, invalidf("ids", "cannot be given together with a filter")
	case !sel.IDs.HasValue() && !narrowed && !sel.All:
		return store.DeadFilter{}, invalidf("all", "must be true to take every open dead letter; or else give ids or a filter")
	}
	q.State = string(store.DeadOpen)
	return q.filter(ctx, c)
}

// eachNamed deals with the letters that a selection names.
func (sel DeadSelection) eachNamed(ctx context.Context, c *call, do func(*deadRecord) error) (DeadReport, error) {
	report := DeadReport{Refused: []RefusedLetter{}}
	for _, id := range sel.IDs.Value {
		b, err := loadDead(ctx, c, id)
		if err == nil {
			err = do(b)
		}
		if err := report.note(c, id, err); err != nil {
			return report, err
		}
	}
	return report, nil
}

// ResendAll resends some dead letters as they are.
func (s DeadLetters) ResendAll(ctx context.Context, by auth.Caller, sel DeadSelection) (DeadReport, error) {
	return run(ctx, s.core, by, OpResendDeadLetters, sel, func(ctx context.Context, c *call) (DeadReport, error) {
		resend := func(b *deadRecord) error {
			_, err := resendLetter(ctx, c, b, nil)
			return err
		}
		f, err := sel.filter(ctx, c)
		if err != nil {
			return DeadReport{}, err
		}
		if sel.IDs.HasValue() {
			return sel.eachNamed(ctx, c, resend)
		}
		report := DeadReport{Refused: []RefusedLetter{}, NextCursor: &sel.Cursor}
		for end := time.Now().Add(bulkTime); report.NextCursor != nil && err == nil; {
			if report.Done+len(report.Refused) >= resentPerCall || time.Now().After(end) {
				break
			}
			err = report.takeNext(ctx, c, f, resend)
		}
		return report, err
	})
}

// takeNext deals with the next few letters after the report's cursor.
func (r *DeadReport) takeNext(ctx context.Context, c *call, f store.DeadFilter, do func(*deadRecord) error) error {
	page, err := findDead(ctx, c, f, *r.NextCursor, resentPerRead)
	if err != nil {
		return err
	}
	letters, err := loadRows(ctx, c, page.rows, maxDeadReadBytes)
	for i := 0; i < len(letters) && err == nil; i++ {
		if b := letters[i]; b.row.State == store.DeadOpen {
			err = r.note(c, deadID(&b.row), do(b))
		}
	}
	r.NextCursor, r.Unlisted = page.next, max(r.Unlisted, page.behind)
	return err
}

// DismissAll dismisses some dead letters.
func (s DeadLetters) DismissAll(ctx context.Context, by auth.Caller, sel DeadSelection) (DeadReport, error) {
	return run(ctx, s.core, by, OpDismissDeadLetters, sel, func(ctx context.Context, c *call) (DeadReport, error) {
		f, err := sel.filter(ctx, c)
		if err != nil {
			return DeadReport{}, err
		}
		if sel.IDs.HasValue() {
			return sel.eachNamed(ctx, c, func(b *deadRecord) error { return dismiss(ctx, c, b) })
		}
		page, err := findDead(ctx, c, f, sel.Cursor, dismissedPerCall)
		report := DeadReport{Done: len(page.rows), Refused: []RefusedLetter{}, Unlisted: page.behind, NextCursor: page.next}
		if err != nil || len(page.rows) == 0 {
			return report, err
		}
		span := deadID(&page.rows[len(page.rows)-1]) + " to " + deadID(&page.rows[0])
		if err := c.audit(ctx, c.tenant, f.Endpoint, strings.TrimSpace(span+" "+string(f.Reason))); err != nil {
			return report, err
		}
		return report, c.Store.DeadLetters.SetState(ctx, store.DeadDismissed, page.rows...)
	})
}

// Dismiss takes a dead letter off the list of open ones. It can still be resent.
func (s DeadLetters) Dismiss(ctx context.Context, by auth.Caller, id string) (DeadLetter, error) {
	return run(ctx, s.core, by, OpDismissDeadLetter, nil, func(ctx context.Context, c *call) (DeadLetter, error) {
		b, err := loadDead(ctx, c, id)
		if err == nil {
			err = dismiss(ctx, c, b)
		}
		if err != nil {
			return DeadLetter{}, err
		}
		shown := showDead(b)
		shown.Preview = nil // this call is not logged as a read
		return shown, nil
	})
}

func dismiss(ctx context.Context, c *call, b *deadRecord) error {
	if b.row.State == store.DeadDelivered {
		return nil
	}
	if err := c.audit(ctx, b.Tenant, deadID(&b.row), b.EventID); err != nil {
		return err
	}
	b.row.State = store.DeadDismissed
	return c.Store.DeadLetters.SetState(ctx, store.DeadDismissed, b.row)
}
