package intake

import (
	"context"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// An endpoint may move to another partition between the routing of a delivery and its write. The old partition passes
// on whatever it gets, so only the order is at stake. To keep it, the writer does its part of lanes/move.go: each
// ordered delivery is acknowledged in a partition that the catalog confirmed less than model.PlacementLease before.

// orderedDelivery is a record that the writer has in hand, with the placement that it was made for.
type orderedDelivery struct {
	index    int // among the records of its batch, and then among the writer's
	endpoint string
	moves    int
}

// produce writes w.records. If that takes too long to rule out a move, it repeats the deliveries that have missed one.
func (w *writer) produce(ctx context.Context) error {
	if len(w.ordered) == 0 || w.cfg.SpareDiskBytes != nil { // on one machine nothing moves
		return w.cfg.Stream.Produce(ctx, w.records)
	}
	records := w.records
	for again := false; ; again = true {
		if again || time.Since(w.cfg.Catalog.Synced()) > model.PlacementLease/2 {
			if err := w.cfg.Catalog.Sync(ctx); err != nil {
				return err
			}
		}
		confirmed := w.cfg.Catalog.Synced()
		moved, err := w.followMoves()
		if again {
			records = moved
		}
		if err == nil && len(records) > 0 {
			err = w.cfg.Stream.Produce(ctx, records)
		}
		if err != nil || len(records) == 0 || time.Since(confirmed) < model.PlacementLease {
			return err
		}
	}
}

// followMoves points the ordered deliveries at their endpoints' latest partitions, and returns those that it changed.
// It looks each endpoint up once, so that an endpoint's deliveries stay together.
func (w *writer) followMoves() (moved []stream.Record, _ error) {
	defer clear(w.placements)
	for i := range w.ordered {
		o := &w.ordered[i]
		latest, found := w.placements[o.endpoint]
		if !found {
			if e, _ := w.cfg.Catalog.Endpoint(o.endpoint); e != nil {
				latest = e.Placement
			}
			w.placements[o.endpoint] = latest
		}
		if latest == nil || latest.Moves <= o.moves {
			continue
		}
		var d model.Delivery
		r := &w.records[o.index]
		if err := d.Decode(r.Value); err != nil {
			return nil, err
		}
		d.Moves, o.moves = latest.Moves, latest.Moves
		r.Value, r.Partition = d.Append(nil), latest.Partition
		moved = append(moved, *r)
	}
	return moved, nil
}
