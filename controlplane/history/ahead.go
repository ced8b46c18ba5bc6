package history

import (
	"context"

	"hooklane/internal/model"
)

// StoreAhead stores what some outcomes say before a Writer gets to them, which changes nothing of what that stores
// in the end. So it leaves out the counts, and the states whose place depends on the outcomes before them.
func (h *History) StoreAhead(ctx context.Context, outcomes []model.Outcome) error {
	w := h.NewWriter(nil)
	for i := range outcomes {
		if o := &outcomes[i]; w.outcomeTime(o.Time.Micros()) == o.Time.Micros() {
			w.AddOutcome(o, 0, 0)
		}
	}
	b := batch{}
	for i := range w.attempts {
		b[attempts] = append(b[attempts], &w.attempts[i].Attempt)
	}
	for _, d := range w.deliveries {
		if d.At == d.Stamp.Micros() && d.At >= h.cfg.horizon(deliveries) {
			b[deliveries] = append(b[deliveries], &d)
		}
	}
	if len(b) == 0 {
		return nil
	}
	return h.insert(ctx, b)
}
