package service

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"hooklane/internal/stream"
)

// The dead topic is read where it lies, backwards, a few offsets at a time.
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
func (s *Server) loadDead(ctx context.Context, id string) (found *deadRecord, err error) {
	id = strings.ToLower(strings.TrimSpace(id))
	p := stream.Partition{Topic: s.cfg.Names.Dead}
	var offset, stamp int64
	if _, unlike := fmt.Sscanf(strings.ReplaceAll(id, "_", " "), strings.ReplaceAll(deadIDFormat, "_", " "), &p.Index, &offset, &stamp); unlike == nil {
		ctx, cancel := context.WithTimeout(ctx, deadReadTimeout)
		defer cancel()
		err = s.cfg.Stream.Scan(ctx, p, offset, offset+1, func(r *stream.Record) bool {
			if deadID(r) == id {
				found = s.decodeDeadLetter(r, len(r.Value))
			}
			return true
		})
	}
	switch {
	case err != nil:
		return nil, ofDeadTopic(err)
	case found == nil:
		return nil, refuse(http.StatusNotFound, codeNotFound, "no such dead letter; it may have expired")
	}
	return found, s.markErased(ctx, found)
}

func ofDeadTopic(err error) error {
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

// pageOfDead merges the partitions, of which there is one unless an operator made more.
func (s *Server) pageOfDead(ctx context.Context, cursor string, limit int) (rows []*deadRecord, next *string, err error) {
	ctx, cancel := context.WithTimeout(ctx, deadReadTimeout)
	defer cancel()
	tails, err := s.deadTails(ctx, cursor)
	if err != nil {
		return nil, nil, ofDeadTopic(err)
	}
	for read := 0; len(rows) < limit && (read < maxDeadReadBytes || len(rows) == 0); {
		var newest *deadTail
		for _, t := range tails {
			n, err := s.refill(ctx, t, min(limit-len(rows), deadReadRecords))
			if err != nil {
				return nil, nil, ofDeadTopic(err)
			}
			if read += n; len(t.rows) > 0 && (newest == nil || t.newest().Time > newest.newest().Time) {
				newest = t
			}
		}
		if newest == nil {
			break
		}
		rows, newest.rows = append(rows, newest.newest()), newest.rows[:len(newest.rows)-1]
	}
	return rows, deadCursor(tails), nil
}

// refill finds a tail without rows up to want more, and returns the bytes that it read.
func (s *Server) refill(ctx context.Context, t *deadTail, want int) (read int, err error) {
	for stride := int64(want); len(t.rows) == 0 && t.unread > t.start && err == nil; stride *= 4 { // offsets may have gaps
		from, to := max(t.start, t.unread-stride), t.unread
		t.unread = from
		err = s.cfg.Stream.Scan(ctx, t.Partition, from, to, func(r *stream.Record) bool {
			if read, t.rows = read+r.Bytes(), append(t.rows, s.decodeDeadLetter(r, previewBytes)); len(t.rows) > want {
				t.unread, t.rows = t.rows[0].offset+1, t.rows[1:]
			}
			return true
		})
	}
	return read, err
}

// A cursor holds the end of each partition that has more to show.
func deadCursor(tails []*deadTail) *string {
	ends := map[int32]int64{}
	for _, t := range tails {
		if t.end() > t.start {
			ends[t.Index] = t.end()
		}
	}
	if len(ends) == 0 {
		return nil
	}
	text, _ := json.Marshal(ends) // of integers
	return new(base64.RawURLEncoding.EncodeToString(text))
}

func (s *Server) deadTails(ctx context.Context, cursor string) (tails []*deadTail, err error) {
	var before map[int32]int64
	if text, err := base64.RawURLEncoding.DecodeString(cursor); cursor != "" && (err != nil || json.Unmarshal(text, &before) != nil || len(before) == 0) {
		return nil, badCursor()
	}
	starts, err := s.cfg.Stream.Starts(ctx, s.cfg.Names.Dead)
	if err != nil {
		return nil, err
	}
	ends, err := s.cfg.Stream.Ends(ctx, s.cfg.Names.Dead)
	for p, end := range ends {
		if before != nil {
			end = min(end, before[p.Index])
		}
		tails = append(tails, &deadTail{Partition: p, start: starts[p], unread: end})
	}
	slices.SortFunc(tails, func(a, b *deadTail) int { return int(a.Index - b.Index) })
	return tails, err
}
