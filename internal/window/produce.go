package window

import (
	"context"

	"hooklane/internal/stream"
)

// Cost returns a delivery's.
func Cost(bodyBytes int) int64 { return int64(bodyBytes) + deliveryBytes }

// Marker puts marks on the paced records among some that are written together. The zero Marker is ready.
type Marker struct {
	parts map[int32]part // by partition
	bytes int64

	partitioner stream.Partitioner
}

type part struct {
	last  int // index of the record
	bytes int64
}

// Pace counts the last of the records, which is a delivery.
func (w *Window) Pace(m *Marker, records []stream.Record, cost int64) {
	if m.parts == nil {
		m.parts = map[int32]part{}
	}
	last := len(records) - 1
	index := m.partitioner.Of(records[last].Key, w.cfg.Partitions)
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
