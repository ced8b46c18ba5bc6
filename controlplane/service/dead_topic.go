package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/history"
	"hooklane/internal/stream"
)

// Dead letters are not copied to a database. A list reads the dead topic backwards, a few offsets at a time.
const (
	deadReadTimeout  = 10 * time.Second
	deadReadRecords  = 25
	maxDeadReadBytes = 64 << 20 // once a page has read this much, it ends early
	deadIDFormat     = "dl_%d_%d_%x"
)

// deadID has the record's time too, so that it names no other record if the topic is made anew.
func deadID(r *stream.Record) string {
	return fmt.Sprintf(deadIDFormat, r.Partition, r.Offset, r.Time.UnixMilli())
}

// loadDead returns one dead letter, with its whole value.
func loadDead(ctx context.Context, c *call, id string) (found *deadRecord, err error) {
	id = strings.ToLower(strings.TrimSpace(id))
	p := stream.Partition{Topic: c.Names.Dead}
	var offset, stamp int64
	spaced := strings.NewReplacer("_", " ").Replace // Sscanf would read an underscore as a part of a number
	if _, badID := fmt.Sscanf(spaced(id), spaced(deadIDFormat), &p.Index, &offset, &stamp); badID == nil {
		ctx, cancel := context.WithTimeout(ctx, deadReadTimeout)
		defer cancel()
		err = c.Stream.Scan(ctx, p, offset, offset+1, func(r *stream.Record) bool {
			if deadID(r) == id {
				found = decodeDeadLetter(c, r, len(r.Value))
			}
			return true
		})
	}
	switch {
	case err != nil:
		return nil, deadTopicError(err)
	case found == nil:
		return nil, notFound("no such dead letter; it may have expired")
	}
	return found, markErased(ctx, c, found)
}

func deadTopicError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return unavailable("the broker did not answer")
	}
	return err
}

// deadTail is what a listing has yet to show of one partition.
type deadTail struct {
	stream.Partition
	start, unread int64         // the offsets that are still to be read
	rows          []*deadRecord // those after them, oldest first
}

// end is the offset after the newest row that is not yet shown.
func (t *deadTail) end() int64 {
	if len(t.rows) > 0 {
		return t.newest().offset + 1
	}
	return t.unread
}

func (t *deadTail) newest() *deadRecord { return t.rows[len(t.rows)-1] }

// readDeadPage merges the partitions, of which there is one unless an operator made more.
func readDeadPage(ctx context.Context, c *call, q PageQuery) (rows []*deadRecord, next *string, err error) {
	ctx, cancel := context.WithTimeout(ctx, deadReadTimeout)
	defer cancel()
	limit := q.rows()
	tails, err := deadTails(ctx, c, q.Cursor)
	if err != nil {
		return nil, nil, deadTopicError(err)
	}
	for read := 0; len(rows) < limit && (read < maxDeadReadBytes || len(rows) == 0); {
		var newest *deadTail
		for _, t := range tails {
			n, err := refill(ctx, c, t, min(limit-len(rows), deadReadRecords))
			if err != nil {
				return nil, nil, deadTopicError(err)
			}
			read += n
			if len(t.rows) > 0 && (newest == nil || t.newest().Time > newest.newest().Time) {
				newest = t
			}
		}
		if newest == nil {
			break
		}
		rows = append(rows, newest.newest())
		newest.rows = newest.rows[:len(newest.rows)-1]
	}
	return rows, deadCursor(tails), nil
}

// refill reads up to want more rows for a tail that has none left. It returns the bytes that it read.
func refill(ctx context.Context, c *call, t *deadTail, want int) (read int, err error) {
	for stride := int64(want); len(t.rows) == 0 && t.unread > t.start && err == nil; stride *= 4 { // offsets may have gaps
		from, to := max(t.start, t.unread-stride), t.unread
		t.unread = from
		err = c.Stream.Scan(ctx, t.Partition, from, to, func(r *stream.Record) bool {
			read += r.Bytes()
			t.rows = append(t.rows, decodeDeadLetter(c, r, previewBytes))
			if len(t.rows) > want {
				t.unread, t.rows = t.rows[0].offset+1, t.rows[1:]
			}
			return true
		})
	}
	return read, err
}

// deadCursor holds the end of each partition that has more to show.
func deadCursor(tails []*deadTail) *string {
	ends := history.FeedPosition{}
	for _, t := range tails {
		if t.end() > t.start {
			ends[int64(t.Index)] = t.end()
		}
	}
	if len(ends) == 0 {
		return nil
	}
	return encodeCursor(&ends)
}

func deadTails(ctx context.Context, c *call, cursor string) (tails []*deadTail, err error) {
	before, err := decodeCursor[history.FeedPosition](cursor)
	if err != nil || (cursor != "" && len(before) == 0) {
		return nil, badCursor()
	}
	starts, err := c.Stream.Starts(ctx, c.Names.Dead)
	if err != nil {
		return nil, err
	}
	ends, err := c.Stream.Ends(ctx, c.Names.Dead)
	for p, end := range ends {
		if before != nil {
			end = min(end, before[int64(p.Index)])
		}
		tails = append(tails, &deadTail{Partition: p, start: starts[p], unread: end})
	}
	slices.SortFunc(tails, func(a, b *deadTail) int { return int(a.Index - b.Index) })
	return tails, err
}
