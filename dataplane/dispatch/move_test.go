package dispatch

import (
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// place enables an ordered endpoint in a partition.
func (r *rig) place(id, url string, at model.Placement, waits ...model.Duration) {
	r.revisions[id] = r.PutEndpoint(id, model.Endpoint{
		Tenant: "m", Status: model.StatusEnabled, Target: r.seal(id, url), Renewed: 1, Placement: &at,
		Policy: model.Policy{Schedule: waits, Timeout: model.Duration(never), Ordered: true},
	})
}

func (r *rig) deliverAt(at model.Placement, endpoint, eventID string) {
	d := r.delivery(endpoint, eventID)
	d.Moves, d.Sequence = at.Moves, model.SequenceOf("key")
	r.Produce(stream.Record{Topic: r.Names.Deliveries, Pinned: true, Partition: at.Partition, Value: d.Append(nil)})
}

func TestAFullDiskStillSendsForAnOrderedEndpointThatHasMoved(t *testing.T) {
	t.Parallel()
	r, rc := rigOn(t, catalogtest.Kafka(t)), newReceiver(t, 500)
	at := model.Placement{Partition: 1, Moves: 1}
	r.place("we_1", rc.URL, at, model.Duration(3*time.Second), soon, soon, soon, soon, soon)
	r.deliverAt(at, "we_1", "evt_1")
	r.expectRetryOnAFullDisk(rc)
}
