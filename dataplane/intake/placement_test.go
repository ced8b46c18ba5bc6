package intake

import (
	"context"
	"slices"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

func TestAnOrderedDeliveryWhoseWriteOutlastsAMoveIsWrittenAgain(t *testing.T) {
	r := newRig(t)
	place := func(id string, ordered bool, at model.Placement) {
		r.PutEndpoint(id, model.Endpoint{
			Tenant: "m", Status: model.StatusEnabled, Events: []string{"*"}, Policy: model.Policy{Ordered: ordered}, Placement: &at,
		})
	}
	place("we_ordered", true, model.Placement{Partition: 1})
	place("we_plain", false, model.Placement{Partition: 1})
	type write struct {
		endpoint  string
		partition int32
		moves     int
	}
	var writes []write
	r.Stream.BeforeProduce(func(_ context.Context, records []stream.Record) error {
		isFirst := writes == nil
		for _, record := range records {
			if d := new(model.Delivery); record.Topic == r.Names.Deliveries && d.Decode(record.Value) == nil {
				writes = append(writes, write{string(record.Key), record.Partition, d.Moves})
			}
		}
		if isFirst && writes != nil {
			moved := model.Placement{Partition: 2, Moves: 1, Moving: true, From: 1}
			place("we_ordered", true, moved)
			place("we_plain", false, moved)
			time.Sleep(model.PlacementLease)
		}
		return nil
	})
	event := `{"tenant":"m","id":"evt_1","type":"a","ordering_key":"k","data":1}`
	catalogtest.Must(t, r.router().route(t.Context(), []stream.Record{{Topic: r.Names.Events, Value: []byte(event), Time: time.Now()}}))
	if want := []write{{"we_ordered", 1, 0}, {"we_plain", 1, 0}, {"we_ordered", 2, 1}}; !slices.Equal(writes, want) {
		t.Errorf("got %v, want %v", writes, want)
	}
}
