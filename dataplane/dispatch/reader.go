package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/window"
	"hooklane/lanes"
)

// offerRuns is how many runs the loop takes before it looks at results again.
const offerRuns = 256

// reader feeds the loop from the deliveries topic, and commits what is settled.
type reader struct {
	*Dispatcher
	pinger    *pinger
	bodies    bodyCache
	unsettled []*stream.Record // of the chunk in hand
}

// run reads until ctx ends, and then has until work ends to settle.
func (r *reader) run(ctx, work context.Context) error {
	disk := &diskGuard{Dispatcher: r.Dispatcher}
	consumer := stream.Consumer{
		Stream: r.cfg.Stream, Group: r.cfg.Names.DispatchGroup, Topics: []string{r.cfg.Names.Deliveries},
		Lag: r.meters.lag, Tracker: r.tracker, Resume: r.tracker.resume, Assigned: r.assigned, Revoked: r.revoked,
		Regions:      &stream.Regions{Own: r.cfg.Region, Homes: r.cfg.Catalog.Homes, ReturnAfter: r.cfg.ReturnAfter},
		Trimmer:      stream.NewTrimmer(r.cfg.Stream, r.cfg.Logger),
		CommitFailed: func(err error) { r.cfg.Logger.Warn("could not commit deliveries", "error", err) },
		Handle: func(ctx context.Context, records []stream.Record) error {
			disk.awaitRoom(ctx)
			return r.handle(ctx, records)
		},
		Joined: func(ctx context.Context, member stream.Member) (stopping func()) {
			stopWatching := disk.watch(ctx, member)
			stopConfirming := r.loop.confirmAfterFreezes(ctx, member, r.cfg.Logger)
			return func() {
				stopWatching()
				stopConfirming()
				r.settleAll(work)
			}
		},
	}
	return consumer.Run(ctx, work)
}

func (r *reader) assigned(ctx context.Context, partitions []stream.Partition) {
	r.cfg.Log.Claim(ctx, indexesOf(partitions))
	r.loop.call(ctx, func(*lanes.Scheduler) { r.loop.own(indexesOf(partitions)) })
	r.joined.Store(true)
	r.rebalances.Add(1)
	r.meters.owned.Add(float64(len(partitions)))
}

// revoked returns once the loop has let go of the partitions.
func (r *reader) revoked(work context.Context, partitions []stream.Partition, lost bool) {
	r.meters.owned.Add(-float64(len(partitions)))
	indexes := indexesOf(partitions)
	holds := func(partition int32) bool {
		_, found := slices.BinarySearch(indexes, partition)
		return found
	}
	r.loop.handOver(work, &handover{holds: holds, lost: lost})
	r.rebalances.Add(1)
}

// indexesOf returns the partitions' numbers in order. The result is never nil.
func indexesOf(partitions []stream.Partition) []int32 {
	indexes := make([]int32, len(partitions))
	for i, p := range partitions {
		indexes[i] = p.Index
	}
	slices.Sort(indexes)
	return indexes
}

func (r *reader) settleAll(work context.Context) {
	r.loop.handOver(work, &handover{holds: func(int32) bool { return true }, final: true})
	if work.Err() != nil {
		r.cfg.Logger.Warn("stopping with deliveries unsettled; they will be read again, and some may be sent twice")
	}
}

func (r *reader) handle(ctx context.Context, records []stream.Record) error {
	for chunk := range slices.Chunk(records, offerRuns) {
		r.unsettled = r.tracker.read(r.unsettled[:0], chunk)
		runs := make([]*backlog.Run, 0, len(r.unsettled))
		for _, record := range r.unsettled {
			run, err := r.decode(ctx, record)
			if err != nil {
				return err
			}
			if run != nil {
				runs = append(runs, run)
			} else {
				r.tracker.settle([]lanes.Position{{Partition: record.Partition, Offset: record.Offset}})
			}
		}
		send(ctx, r.loop.offers, offer{runs, window.MarksOf(chunk)})
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// decode returns a record's run, or nil if the record needs nothing of the lanes.
func (r *reader) decode(ctx context.Context, record *stream.Record) (*backlog.Run, error) {
	run := &backlog.Run{Partition: record.Partition, Offset: record.Offset}
	switch err := run.Decode(record.Value); {
	case errors.Is(err, model.ErrVersion):
		return nil, fmt.Errorf("%s at offset %d of partition %d: %w", record.Topic, record.Offset, record.Partition, err)
	case err != nil:
		return nil, r.deadLetter(ctx, record, err)
	}
	run.Body = r.bodies.keep(&run.Delivery)
	if run.Origin == model.OriginPing {
		r.pinger.send(&run.Delivery)
		return nil, nil
	}
	r.cfg.Catalog.Endpoint(run.Endpoint) // which loads it for the loop
	if covered, err := r.cfg.Log.Covers(run); covered || err != nil {
		return nil, err
	}
	return run, nil
}

func (r *reader) deadLetter(ctx context.Context, record *stream.Record, why error) error {
	r.cfg.Logger.Error("a record on the deliveries topic is damaged, and goes to the dead topic",
		"partition", record.Partition, "offset", record.Offset)
	var out stream.RecordBuffer
	r.addDead(&out, &model.Dead{
		Time: clock(), Reason: model.ReasonDamaged, Message: why.Error(),
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Value: record.Value,
	})
	return out.Flush(ctx, r.cfg.Stream)
}
