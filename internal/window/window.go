// Package window is flow control for the deliveries topic. It keeps the topic short, so that a delivery never
// waits there behind a flood.
//
// # The problem
//
// Intake can write deliveries many times faster than dispatch reads them, and a partition is first in, first out.
// So the deliveries of busy tenants, rewinds and replays are paced: they are written only while the paced deliveries
// that dispatch has yet to read fit in a window. The window follows what dispatch has read lately, and so holds
// about 50 ms of its work, on any machine.
//
// # Invariants
//
//   - The window only delays deliveries. It drops none, and other deliveries never wait for it.
//   - Every reserved byte is given back, by a receipt or by a timeout. So a lost receipt or a dead node slows
//     the paced deliveries, but cannot stop them.
//
// # The steps
//
//  1. A writer waits for room (Await), counts each paced delivery (Pace), and takes the room (Reserve).
//  2. Just before the write, it puts a mark, as a header, on the last paced record of each partition (Mark).
//  3. Dispatch answers each mark that it reads with a receipt (MarksOf, Answer): by a call if the mark is from
//     this process, and otherwise on the replies topic (Run).
//  4. A receipt frees the room of its mark and of all earlier marks of the partition, so a lost receipt costs nothing.
//
// # The design that was rejected
//
// The group's commits could serve as receipts. But they come once a second, and a hanging attempt holds them back.
package window

import (
	"cmp"
	"context"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/internal/stream"
)

const (
	// deliveryBytes is what a delivery costs beyond its body: about as much CPU as sending that many bytes.
	deliveryBytes = 8 << 10

	// horizon is how much of dispatch's time the window holds.
	horizon = 50 * time.Millisecond

	// A partition that gives no receipt for silentAfter may have no reader, as when its node has died. Its marks then
	// count only for markTimeout, so that busy tenants are slowed but not stopped.
	silentAfter = 2 * time.Second
	markTimeout = 125 * time.Millisecond

	// pollInterval is how soon a waiter notices room that opens without a receipt, as by a timeout.
	pollInterval = 20 * time.Millisecond
)

// Config holds what a Window needs.
type Config struct {
	Stream  stream.Stream
	Replies string // the topic
	// MinBytes is the window while nothing has been read lately. Zero means about 10 ms of work for each core.
	MinBytes int64
	// DiskHasRoom, if set, closes the window while it is false.
	DiskHasRoom func() bool
	Metrics     *metrics.Set
	Logger      *slog.Logger
}

// Window is safe for concurrent use. Its unit is a delivery's Cost.
type Window struct {
	cfg Config
	id  uint64 // tells this process's marks from others'

	mu         sync.Mutex
	unread     int64 // the cost that is reserved and has had no receipt
	partitions map[int32]*partition
	lastMark   uint64
	read       throughput
	opened     chan struct{} // closed and replaced when a receipt comes

	owed       map[sender]uint64 // receipts for other processes: the number of the last mark
	owedSignal chan struct{}

	expired *metrics.Counter
}

type partition struct {
	marks        []unanswered // oldest first
	waitingSince time.Time    // for a receipt; zero if none is missing
}

// unanswered is a mark that has had no receipt.
type unanswered struct {
	number uint64
	bytes  int64
	made   time.Time
}

// New returns a Window that is open.
func New(cfg Config) *Window {
	cfg.MinBytes = cmp.Or(cfg.MinBytes, int64(runtime.GOMAXPROCS(0))*2<<20)
	w := &Window{
		cfg: cfg, id: rand.Uint64(), partitions: map[int32]*partition{}, opened: make(chan struct{}),
		owed: map[sender]uint64{}, owedSignal: make(chan struct{}, 1),
		expired: cfg.Metrics.NewCounter("hooklane_window_unanswered_total"),
	}
	cfg.Metrics.NewGauge("hooklane_window_used_bytes", func() float64 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.expire(time.Now())
		return float64(w.unread)
	})
	return w
}

// Room returns how much may be reserved now. It is zero or less while the window is closed.
func (w *Window) Room() int64 {
	if w.cfg.DiskHasRoom != nil && !w.cfg.DiskHasRoom() {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.expire(now)
	return max(w.cfg.MinBytes, w.read.lately(now)) - w.unread
}

// Await returns the room once there is some.
func (w *Window) Await(ctx context.Context) (room int64, err error) {
	for {
		w.mu.Lock()
		opened := w.opened
		w.mu.Unlock()
		if room := w.Room(); room > 0 {
			return room, nil
		}
		select {
		case <-opened:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// mark returns the header for the last of some reserved deliveries to a partition.
func (w *Window) mark(index int32, bytes int64) stream.Header {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastMark++
	if w.partitions[index] == nil {
		w.partitions[index] = new(partition)
	}
	p, now := w.partitions[index], time.Now()
	p.marks = append(p.marks, unanswered{number: w.lastMark, bytes: bytes, made: now})
	if p.waitingSince.IsZero() {
		p.waitingSince = now
	}
	value := binary.BigEndian.AppendUint64(make([]byte, 0, markBytes), w.id)
	return stream.Header{Key: markHeader, Value: binary.BigEndian.AppendUint64(value, w.lastMark)}
}

// receive takes a receipt. The caller holds the lock.
func (w *Window) receive(now time.Time, index int32, number uint64) {
	p := w.partitions[index]
	if p == nil {
		return
	}
	for len(p.marks) > 0 && p.marks[0].number <= number {
		w.unread -= p.marks[0].bytes
		w.read.add(now, p.marks[0].bytes)
		p.marks = p.marks[1:]
	}
	p.waitingSince = now
	if len(p.marks) == 0 {
		p.waitingSince = time.Time{}
	}
}

func (w *Window) wakeWaiters() {
	close(w.opened)
	w.opened = make(chan struct{})
}

// expire gives up on the old marks of silent partitions.
func (w *Window) expire(now time.Time) {
	for _, p := range w.partitions {
		for len(p.marks) > 0 && now.Sub(p.waitingSince) >= silentAfter && now.Sub(p.marks[0].made) >= markTimeout {
			w.unread -= p.marks[0].bytes
			w.expired.Inc()
			p.marks = p.marks[1:]
		}
	}
}

// throughput counts what was read in the present period of one horizon, and in the one before.
type throughput struct {
	began           time.Time
	present, before int64
}

func (t *throughput) add(now time.Time, bytes int64) {
	t.roll(now)
	t.present += bytes
}

// lately returns about what was read in the last horizon.
func (t *throughput) lately(now time.Time) int64 {
	t.roll(now)
	overlap := 1 - float64(now.Sub(t.began))/float64(horizon)
	return t.present + int64(overlap*float64(t.before))
}

func (t *throughput) roll(now time.Time) {
	switch age := now.Sub(t.began); {
	case age >= 2*horizon:
		*t = throughput{began: now}
	case age >= horizon:
		*t = throughput{began: t.began.Add(horizon), before: t.present}
	}
}

// Cost returns how much of the window a delivery takes.
func Cost(bodyBytes int) int64 { return int64(bodyBytes) + deliveryBytes }

// Marker puts marks on the paced records among some that are written together. The zero Marker is ready.
type Marker struct {
	parts map[int32]part // by partition
	bytes int64
}

type part struct {
	last  int // index of the record
	bytes int64
}

// Pace counts the last of the records as a paced delivery. It must be pinned to its partition.
func (w *Window) Pace(m *Marker, records []stream.Record, cost int64) {
	if m.parts == nil {
		m.parts = map[int32]part{}
	}
	last := len(records) - 1
	index := records[last].Partition
	m.parts[index] = part{last: last, bytes: m.parts[index].bytes + cost}
	m.bytes += cost
}

// Reserve takes room for the paced records, before they wait to be written. The caller must go on to Mark.
func (w *Window) Reserve(m *Marker) {
	if m.bytes > 0 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.unread += m.bytes
	}
}

// Mark sets the headers of the records, just before they are written, and empties the Marker.
func (w *Window) Mark(m *Marker, records []stream.Record) {
	for index, p := range m.parts {
		records[p.last].Headers = []stream.Header{w.mark(index, p.bytes)}
	}
	clear(m.parts)
	m.bytes = 0
}

// Produce writes deliveries in order, a part at a time, as the window has room. write is given each part.
func (w *Window) Produce(ctx context.Context, records []stream.Record, write func([]stream.Record) error) error {
	const maxPartBytes = 1 << 20 // others may be waiting for the same room
	for len(records) > 0 {
		room, err := w.Await(ctx)
		if err != nil {
			return err
		}
		var m Marker
		n := 0
		for n < len(records) && m.bytes < min(room, maxPartBytes) {
			n++
			w.Pace(&m, records[:n], Cost(len(records[n-1].Value)))
		}
		w.Reserve(&m)
		w.Mark(&m, records)
		if err := write(records[:n]); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}
