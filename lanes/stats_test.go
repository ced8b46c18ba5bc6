package lanes_test

import (
	"testing"

	"hooklane/internal/model"
)

func TestLargestBacklogsListsTheLanesWithTheMostWaiting(t *testing.T) {
	r := newRig(t)
	status := map[int]model.LaneStatus{}
	for _, n := range []int{2, 7, 1, 9, 4} {
		e := r.endpoint(replies(200))
		e.revise(model.StatusPaused)
		e.offer(n)
		status[n] = model.LaneStatus{Endpoint: e.id, Tenant: e.settings.TenantID, Health: model.Healthy, Waiting: int64(n)}
	}
	r.endpoint(hangs()).offer(3)
	r.pass(second)

	inFlight, worst := r.LargestBacklogs(3)
	equal(t, "in flight", inFlight, 3)
	same(t, "the worst three", worst, status[9], status[7], status[4])
	_, worst = r.LargestBacklogs(10)
	equal(t, "lanes with anything waiting", len(worst), 5)
}
