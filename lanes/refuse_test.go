package lanes_test

import (
	"testing"

	"hooklane/internal/model"
)

func TestARunWithNoBodyFailsVisiblyAndMarksNothing(t *testing.T) {
	r := newRig(t)
	e := r.endpoint(replies(200))
	for range 30 {
		run := e.newRun()
		run.Body, run.Fault, run.Message = nil, model.FaultFilter, "why"
		r.Offer(r.now, run)
	}
	r.pass(minute)
	e.offer(1)
	r.pass(second)
	equal(t, "requests", len(e.sent), 1)
	equal(t, "changes of health", len(e.reported(model.OutcomeHealth)), 0)
	equal(t, "attempts", len(e.reported(model.OutcomeAttempt)), 31)
	equal(t, "the message", e.reported(model.OutcomeAttempt)[29].Result.Message, "why")
	equal(t, "the reason", e.reported(model.OutcomeDead)[29].Reason, model.ReasonFilter)
}
