package window

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// A mark's value is the id of the process that made it, and its number, as 8 bytes each. A record of
// receipts is its version, and then for each receipt, in big-endian numbers:
//
//	+---------+-----------+-------------+
//	| process | partition | mark number |
//	|    8    |     4     |      8      |
//	+---------+-----------+-------------+
const (
	markHeader = "mark"
	markBytes  = 16

	receiptsKey     = "receipts"
	receiptsVersion = 1
	receiptBytes    = 20
	// maxOwed keeps a record of receipts within its topic's limit. Further receipts are dropped.
	maxOwed = 8192
	// receiptGap is the least time between two records of receipts.
	receiptGap = 10 * time.Millisecond
)

// sender is a process that has written to a partition.
type sender struct {
	process   uint64
	partition int32
}

// Mark is a mark that dispatch has read, and is owed a receipt.
type Mark struct {
	sender
	number uint64
}

// MarksOf returns the marks on some records of the deliveries topic.
func MarksOf(records []stream.Record) (marks []Mark) {
	for i := range records {
		if h := records[i].Headers; len(h) == 1 && h[0].Key == markHeader && len(h[0].Value) == markBytes {
			from := sender{process: binary.BigEndian.Uint64(h[0].Value), partition: records[i].Partition}
			marks = append(marks, Mark{from, binary.BigEndian.Uint64(h[0].Value[8:])})
		}
	}
	return marks
}

// Answer gives the receipts for marks. Dispatch calls it once it could take as much again. It never waits.
func (w *Window) Answer(marks []Mark) {
	if len(marks) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for _, m := range marks {
		if m.process == w.id {
			w.receive(now, m.partition, m.number)
		} else if len(w.owed) < maxOwed {
			w.owed[m.sender] = m.number
		}
	}
	w.wakeWaiters()
	if len(w.owed) > 0 {
		select {
		case w.owedSignal <- struct{}{}:
		default:
		}
	}
}

// Run exchanges receipts with other processes until ctx ends. Only a cluster needs it.
// Deliveries move without receipts, so it only logs what goes wrong.
func (w *Window) Run(ctx context.Context) error {
	var parts errgroup.Group
	parts.Go(func() error { return w.keepRunning(ctx, w.sendReceipts) })
	parts.Go(func() error { return w.keepRunning(ctx, w.followReceipts) })
	return parts.Wait()
}

func (w *Window) keepRunning(ctx context.Context, part func(context.Context) error) error {
	const pause = time.Minute
	for {
		if err := part(ctx); ctx.Err() == nil {
			w.cfg.Logger.Warn("nodes cannot exchange receipts, so busy tenants are slower than they need be", "error", err)
		}
		if task.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

func (w *Window) sendReceipts(ctx context.Context) error {
	for {
		select {
		case <-w.owedSignal:
		case <-ctx.Done():
			return ctx.Err()
		}
		began := time.Now()
		record := stream.Record{Topic: w.cfg.Replies, Key: []byte(receiptsKey), Value: w.takeOwed()}
		if err := w.cfg.Stream.Produce(ctx, []stream.Record{record}); err != nil {
			return fmt.Errorf("write to %s: %w", w.cfg.Replies, err)
		}
		time.Sleep(receiptGap - time.Since(began))
	}
}

func (w *Window) takeOwed() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	value := append(make([]byte, 0, 1+receiptBytes*len(w.owed)), receiptsVersion)
	for to, number := range w.owed {
		value = binary.BigEndian.AppendUint64(value, to.process)
		value = binary.BigEndian.AppendUint32(value, uint32(to.partition))
		value = binary.BigEndian.AppendUint64(value, number)
	}
	clear(w.owed)
	return value
}

func (w *Window) followReceipts(ctx context.Context) error {
	replies, err := stream.NewFollower(ctx, w.cfg.Stream, w.cfg.Replies, stream.AtEnd, func(r *stream.Record) error {
		if string(r.Key) == receiptsKey && len(r.Value) > 0 && r.Value[0] == receiptsVersion {
			w.takeReceipts(r.Value[1:])
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer replies.Close()
	return replies.Run(ctx)
}

func (w *Window) takeReceipts(receipts []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for ; len(receipts) >= receiptBytes; receipts = receipts[receiptBytes:] {
		if binary.BigEndian.Uint64(receipts) == w.id {
			w.receive(now, int32(binary.BigEndian.Uint32(receipts[8:])), binary.BigEndian.Uint64(receipts[12:]))
		}
	}
	w.wakeWaiters()
}
