package lanes_test

import (
	"testing"

	"hooklane/internal/model"
)

// The simulator checks whole moves. This is a case that it does not come to.
func TestAnOldLaneThatIsNotAskedStillSaysThatItHasStopped(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		r := newRig(t)
		e := r.endpoint(replies(200))
		e.settings.Policy.Ordered = ordered
		e.offer(1)
		r.pass(second)
		e.settings.Placement = &model.Placement{Partition: 1, Moves: 1, Moving: true}
		r.Refresh(r.now, e.id)

		r.now = r.now.Add(second)
		r.Next(r.now)
		handoffs := r.Ready(r.now).Handoffs
		if ordered { // its new lane must wait for the request's answer anyway
			equal(t, "handoffs", len(handoffs), 0)
		} else if len(handoffs) != 1 || handoffs[0].Complete || handoffs[0].Partition != 1 {
			t.Errorf("got %+v", handoffs)
		}
	}
}
