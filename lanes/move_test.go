package lanes_test

import (
	"testing"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// The simulator checks whole moves. These are cases that it does not come to.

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

func TestAnOutageOfTheBrokersLeavesOneEchoInTheBatch(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.settings.Policy.Ordered, e.settings.Placement = true, &model.Placement{Moves: 1}
	e.offerKeys("a")
	for range 600 {
		r.now = r.now.Add(second)
		r.Next(r.now)
	}
	equal(t, "handoffs", len(r.Ready(r.now).Handoffs), 1)
}

// A node wakes from a freeze, during which the endpoint has moved away and back.
func TestARunThatWasLentAmidAMoveIsGivenBack(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	e.settings.Policy.Ordered, e.settings.Placement = true, new(model.Placement)
	e.offerKeys("a")
	lent, err := r.log.Exchange(&r.Ready(r.now).Exchange)
	r.must(err)
	equal(t, "lent", len(lent[0].Due), 1)
	r.Restore(r.now, backlog.Contents{Departures: []backlog.Departure{{Endpoint: e.id, Moves: 1}}})
	r.Advance(r.now, lent)

	e.settings.Placement = &model.Placement{Moves: 2}
	r.Refresh(r.now, e.id)
	b := r.Ready(r.now)
	equal(t, "runs given back", len(b.Changes), 1)
	r.Restore(r.now, backlog.Contents{Handoffs: b.Handoffs})
	equal(t, "an attempt before the retry log has lent again", r.Next(r.now), nil)
}
