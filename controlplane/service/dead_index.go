package service

import (
	"context"
	"errors"
	"math"
	"time"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/fair"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// Dead letters stay on the dead topic. The database has an index of them, so that they can be
// filtered and given a state. Every replica of the API keeps it up to date, and does so again before a list.
//
// The index needs no offset of its own: it goes on after its last row. Reading that row's record again also shows
// whether the topic is still the one that was indexed.

const (
	indexInterval = 5 * time.Second
	// indexWait is how long a call indexes before it answers with what there is.
	indexWait   = 3 * time.Second
	indexedRows = 1000 // in one step
)

// runDeadIndex keeps the index up to date until ctx ends.
func (s *core) runDeadIndex(ctx context.Context) error {
	ctx = fair.WithParty(ctx, "dead letters")
	for task.Sleep(ctx, indexInterval) == nil {
		if _, _, err := s.indexDead(ctx, time.Minute, true); err != nil && ctx.Err() == nil {
			s.Logger.Debug("cannot index the dead letters", "error", err)
		}
	}
	return nil
}

// indexDead works for about so long, and returns where the topic ends and how many offsets the index
// still lacks. A replica that yields stops once it finds that another replica is doing the same work.
func (s *core) indexDead(ctx context.Context, within time.Duration, yields bool) (ends stream.Offsets, behind int64, _ error) {
	stopAt := time.Now().Add(within)
	ctx, cancel := context.WithTimeout(ctx, within+deadReadTimeout)
	defer cancel()
	starts, err := s.Stream.Starts(ctx, s.Names.Dead)
	if err != nil {
		return nil, 0, deadTopicError(err)
	}
	ends = stream.Offsets{}
	for p, start := range starts {
		if err := s.Store.DeadLetters.Drop(ctx, p.Index, 0, start); err != nil {
			return nil, 0, err
		}
		for {
			left, err := s.indexSome(ctx, p, start, ends)
			if err != nil && !errors.Is(err, errOvertaken) {
				return nil, 0, deadTopicError(err)
			}
			if left == 0 || time.Now().After(stopAt) || err != nil && yields {
				behind += left
				break
			}
		}
	}
	s.unindexedDead.Set(float64(behind))
	return ends, behind, nil
}

var errOvertaken = errors.New("another replica has indexed these")

// indexSome takes one step in a partition, notes its end, and returns how many offsets are left.
func (s *core) indexSome(ctx context.Context, p stream.Partition, start int64, ends stream.Offsets) (left int64, _ error) {
	index := s.Store.DeadLetters
	last, err := index.Last(ctx, p.Index) // before the end, or another replica could take the index past it
	if err != nil {
		return 0, err
	}
	now, err := s.Stream.Ends(ctx, p.Topic)
	end := now[p]
	ends[p] = end
	switch {
	case err != nil || max(last.Offset+1, start) == end:
		return 0, err
	case last.Offset >= end: // the broker has lost records, or the topic is new
		return max(end, 1), index.Drop(ctx, p.Index, end, math.MaxInt64)
	}
	var rows []store.DeadLetter
	sameTopic, read := true, 0
	err = s.Stream.Scan(ctx, p, max(last.Offset, start), end, func(r *stream.Record) bool {
		if r.Offset == last.Offset {
			sameTopic = model.MillisOf(r.Time) == last.Stamp
			return sameTopic
		}
		rows, read = append(rows, s.decodeDeadLetter(r, 0).row), read+r.Bytes()
		return len(rows) < indexedRows && read < maxDeadReadBytes
	})
	switch {
	case err != nil:
		return 0, err
	case !sameTopic:
		return end, index.Drop(ctx, p.Index, 0, math.MaxInt64)
	case len(rows) == 0: // the rest of the offsets hold no record
		return 0, nil
	}
	left = end - rows[len(rows)-1].Offset - 1
	added, err := index.Append(ctx, last, rows)
	if err == nil && !added {
		return end - last.Offset, errOvertaken
	}
	return left, err
}

// newRow returns the row that a dead letter starts with. What a damaged record holds may be no name at all.
func newRow(b *deadRecord, r *stream.Record) store.DeadLetter {
	name := func(text string) string {
		if len(text) > 2*model.MaxNameBytes || !database.Storable(text) {
			return ""
		}
		return text
	}
	return store.DeadLetter{
		Partition: r.Partition, Offset: r.Offset, Stamp: model.MillisOf(r.Time), Time: b.Time, State: store.DeadOpen,
		Tenant: name(b.Tenant), Endpoint: name(b.Endpoint), EventID: name(b.EventID), Reason: model.Reason(name(string(b.Reason))),
	}
}
