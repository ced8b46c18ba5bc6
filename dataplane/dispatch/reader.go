package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/window"
	"hooklane/lanes"
)

const (
	commitInterval = time.Second
	// offerRuns is how many runs the loop takes before it looks at results again.
	offerRuns = 256

	reasonDamaged model.Reason = "delivery_damaged"
)

// reader feeds the loop from the deliveries topic, and commits what is settled.
type reader struct {
	cfg     *Config
	meters  *meters
	tracker *tracker
	loop    *loop
	writer  *writer
	pinger  *pinger
	bodies  *bodyCache
	joined  *atomic.Bool
}

// run reads until ctx ends, and then has until work ends to settle.
func (r *reader) run(ctx, work context.Context) error {
	reading, stop := context.WithCancel(work)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	commits := &stream.Committer{
		Uncommitted: r.tracker.Uncommitted, Confirm: r.tracker.Confirm, Forget: r.tracker.Forget,
		Failed: func(err error) { r.cfg.Logger.Warn("could not commit deliveries", "error", err) },
	}
	member, err := r.meters.lag.Join(reading, r.cfg.Stream, stream.Group{
		Name: r.cfg.Names.DispatchGroup, Topics: []string{r.cfg.Names.Deliveries},
		Assigned: func(ps []stream.Partition) {
			r.writer.claim(reading, ps)
			r.joined.Store(true)
			r.meters.owned.Add(float64(len(ps)))
		},
		Revoked: func(m stream.Member, ps []stream.Partition, lost bool) {
			r.meters.owned.Add(-float64(len(ps)))
			r.release(work, ps, lost)
			commits.Revoke(work, m, ps, lost)
		},
	})
	if err != nil {
		return err
	}
	stopCommits := stream.Every(work, commitInterval, func(ctx context.Context) { commits.Commit(ctx, member) })
	disk := &diskGuard{cfg: r.cfg, stats: r.loop.stats}
	stopPauses := disk.watch(work, member)
	for err == nil {
		disk.awaitRoom(reading)
		var records []stream.Record
		if records, err = member.Poll(reading); err == nil {
			err = r.handle(reading, records)
		}
	}
	stopCommits()
	stopPauses()
	r.loop.release(work, release{holds: func(int32) bool { return true }, final: true})
	if work.Err() != nil {
		r.cfg.Logger.Warn("stopping with deliveries unsettled; they will be read again, and some may be sent twice")
	}
	return errors.Join(err, member.Close())
}

func (r *reader) handle(ctx context.Context, records []stream.Record) error {
	for chunk := range slices.Chunk(records, offerRuns) {
		r.tracker.read(chunk)
		runs := make([]*backlog.Run, 0, len(chunk))
		for i := range chunk {
			run, err := r.decode(ctx, &chunk[i])
			if err != nil {
				return err
			}
			if run != nil {
				runs = append(runs, run)
			} else {
				r.tracker.settle([]lanes.Position{{Partition: chunk[i].Partition, Offset: chunk[i].Offset}})
			}
		}
		select {
		case r.loop.offers <- offer{runs, window.MarksOf(chunk)}:
		case <-ctx.Done():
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
	if covered, err := r.cfg.Log.Covers(run); covered || err != nil {
		return nil, err
	}
	return run, nil
}

func (r *reader) deadLetter(ctx context.Context, record *stream.Record, why error) error {
	r.cfg.Logger.Error("a record on the deliveries topic is damaged, and goes to the dead topic",
		"partition", record.Partition, "offset", record.Offset)
	r.meters.deadLetters(reasonDamaged).Inc()
	var out stream.Outbox
	addDead(&out, r.cfg, &model.Dead{
		Time: model.MillisOf(time.Now()), Reason: reasonDamaged, Message: why.Error(),
		Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Value: record.Value,
	})
	return out.Flush(ctx, r.cfg.Stream)
}

// release returns once the loop has let go of the partitions.
func (r *reader) release(ctx context.Context, partitions []stream.Partition, lost bool) {
	revoked := map[int32]bool{}
	for _, p := range partitions {
		revoked[p.Index] = true
	}
	r.loop.release(ctx, release{holds: func(partition int32) bool { return revoked[partition] }, lost: lost})
}
