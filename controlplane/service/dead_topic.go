package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/controlplane/history"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
	"hooklane/internal/stream"
)

// This file finds dead letters in the index, and reads them from the dead topic.

const (
	deadReadTimeout  = 10 * time.Second
	maxDeadReadBytes = 64 << 20
	// Letters that are at most so many offsets apart are read together, and so many such ranges at once.
	maxOffsetGap, concurrentDeadReads = 16, 8

	deadIDFormat                  = "dl_%d_%d_%x"
	reasonUnreadable model.Reason = "unreadable"
)

// deadRecord is a decoded record of the dead topic. Its Value may be only the first bytes.
type deadRecord struct {
	model.Dead
	row           store.DeadLetter
	key           string
	bytes         int  // of the whole value
	erased        bool // its bytes are withheld
	tenantDeleted bool // and this is why
	// tenantUnknown marks a record that may be any tenant's, whatever Tenant says.
	tenantUnknown bool
	lastAttempt   *history.Attempt
}

func (b *deadRecord) isDelivery() bool { return b.Topic == "" }

// deadID has the record's time too, so that it names no other record if the topic is made anew.
func deadID(row *store.DeadLetter) string {
	return fmt.Sprintf(deadIDFormat, row.Partition, row.Offset, int64(row.Stamp))
}

// decodeDeadLetter copies a record of the dead topic, with up to keepBytes of its value.
func (s *core) decodeDeadLetter(r *stream.Record, keepBytes int) *deadRecord {
	d, err := model.DecodeDead(r.Value)
	if err != nil { // whose bytes they are is unknown, so they are not shown
		d = model.Dead{
			Reason: reasonUnreadable, Message: err.Error(), Time: model.MillisOf(r.Time),
			Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
		}
	}
	b := &deadRecord{Dead: d, key: string(r.Key[:min(len(r.Key), previewBytes)]), bytes: len(d.Value)}
	switch {
	case b.isDelivery() || err != nil:
	case d.Topic == s.Names.Deliveries:
		b.Endpoint = b.key
	case b.Tenant == "":
		b.Tenant, b.tenantUnknown = s.tenantOfRecord(b)
	}
	b.row, b.Value = newRow(b, r), bytes.Clone(d.Value[:min(keepBytes, len(d.Value))])
	return b
}

func deadTopicError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, store.ErrUnavailable) {
		return unavailable("the broker did not answer")
	}
	return err
}

func errNoDeadLetter() error { return notFound("no such dead letter; it may have expired") }

// loadDead returns one dead letter that the caller may see, with its whole value.
func loadDead(ctx context.Context, c *call, id string) (*deadRecord, error) {
	var row store.DeadLetter
	id = strings.ToLower(strings.TrimSpace(id))
	spaced := strings.NewReplacer("_", " ").Replace // Sscanf would read an underscore as a part of a number
	if _, err := fmt.Sscanf(spaced(id), spaced(deadIDFormat), &row.Partition, &row.Offset, &row.Stamp); err != nil || deadID(&row) != id {
		return nil, errNoDeadLetter()
	}
	found, err := readDead(ctx, c, []store.DeadLetter{row}, maxDeadReadBytes)
	if err != nil || len(found) == 0 || !c.caller.Scope().Includes(found[0].Tenant) {
		return nil, cmp.Or(err, errNoDeadLetter())
	}
	if _, _, err := c.indexDead(ctx, indexWait, false); err != nil {
		return nil, err
	}
	indexed, err := c.Store.DeadLetters.Get(ctx, row.Partition, row.Offset)
	if err != nil {
		return nil, err
	}
	found[0].row = indexed
	if indexed.Stamp != row.Stamp {
		return nil, unavailable("the dead letters are being indexed, and this one has not been reached: try again")
	}
	return found[0], cmp.Or(markErased(ctx, c, found...), addHistory(ctx, c, found...))
}

// readDead reads the records of some rows, in the rows' order. It leaves out those that have expired.
func readDead(ctx context.Context, c *call, rows []store.DeadLetter, keepBytes int) ([]*deadRecord, error) {
	ctx, cancel := context.WithTimeout(ctx, deadReadTimeout)
	defer cancel()
	found := make([]*deadRecord, len(rows))
	var reads errgroup.Group
	reads.SetLimit(concurrentDeadReads)
	for first, end := 0, 1; first < len(rows); first, end = end, end+1 {
		for end < len(rows) && isJustBefore(&rows[end], &rows[end-1]) {
			end++
		}
		near, into := rows[first:end], found[first:end]
		p := stream.Partition{Topic: c.Names.Dead, Index: near[0].Partition}
		reads.Go(func() error {
			return c.Stream.Scan(ctx, p, near[len(near)-1].Offset, near[0].Offset+1, func(r *stream.Record) bool {
				i := slices.IndexFunc(near, func(row store.DeadLetter) bool { return row.Offset == r.Offset })
				if i >= 0 && near[i].Stamp == model.MillisOf(r.Time) {
					into[i] = c.decodeDeadLetter(r, keepBytes)
					into[i].row = near[i]
				}
				return true
			})
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(found, func(b *deadRecord) bool { return b == nil }), deadTopicError(err)
}

func isJustBefore(row, other *store.DeadLetter) bool {
	return row.Partition == other.Partition && row.Offset < other.Offset && other.Offset-row.Offset <= maxOffsetGap
}

// foundDead is a page of the index.
type foundDead struct {
	rows   []store.DeadLetter
	next   *string
	behind int64 // offsets that the index lacks
}

// findDead merges the partitions, of which there is one unless an operator made more.
// Its cursor holds the end of each partition that has more to show.
func findDead(ctx context.Context, c *call, f store.DeadFilter, cursor string, limit int) (page foundDead, _ error) {
	before, err := decodeCursor[history.FeedPosition](cursor)
	if err != nil || (cursor != "" && len(before) == 0) {
		return page, badCursor()
	}
	var ends stream.Offsets
	if ends, page.behind, err = c.indexDead(ctx, indexWait, false); err != nil {
		return page, err
	}
	var lists [][]store.DeadLetter
	for p, end := range ends {
		if before != nil {
			end = before[int64(p.Index)]
		}
		rows, err := c.Store.DeadLetters.List(ctx, f, p.Index, end, limit+1)
		if err != nil {
			return page, err
		}
		lists = append(lists, rows)
	}
	for {
		lists = slices.DeleteFunc(lists, func(rows []store.DeadLetter) bool { return len(rows) == 0 })
		if len(lists) == 0 {
			return page, nil
		}
		if len(page.rows) == limit {
			break
		}
		slices.SortFunc(lists, func(a, b []store.DeadLetter) int {
			return cmp.Or(cmp.Compare(b[0].Time, a[0].Time), cmp.Compare(a[0].Partition, b[0].Partition))
		})
		page.rows, lists[0] = append(page.rows, lists[0][0]), lists[0][1:]
	}
	rest := history.FeedPosition{}
	for _, rows := range lists {
		rest[int64(rows[0].Partition)] = rows[0].Offset + 1
	}
	page.next = encodeCursor(&rest)
	return page, nil
}
