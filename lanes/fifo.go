package lanes

import (
	"slices"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

// runOverheadBytes is about what a run takes in memory besides its body.
const runOverheadBytes = 400

func sizeOf(r *backlog.Run) int {
	return len(r.Body) + len(r.Envelope) + len(r.Recipe) + runOverheadBytes
}

// queue holds runs, first in, first out.
type queue struct {
	items []queued
	head  int
	bytes int
}

type queued struct {
	run   *backlog.Run
	since model.Millis
}

func (q *queue) len() int { return len(q.items) - q.head }

func (q *queue) first() *backlog.Run { return q.items[q.head].run }

func (q *queue) bytesOfFirst(n int) (bytes int) {
	for _, item := range q.items[q.head:][:min(n, q.len())] {
		bytes += sizeOf(item.run)
	}
	return bytes
}

// oldest returns when the first run was queued, or Never.
func (q *queue) oldest() model.Millis {
	if q.len() == 0 {
		return model.Never
	}
	return q.items[q.head].since
}

func (q *queue) push(r *backlog.Run, now model.Millis) {
	if len(q.items) == cap(q.items) && q.head > q.len() {
		n := copy(q.items, q.items[q.head:])
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, queued{r, now})
	q.bytes += sizeOf(r)
}

func (q *queue) pop() *backlog.Run {
	const keepItems = 64 // an idle lane does not hold on to the room for a burst
	r := q.items[q.head].run
	q.items[q.head] = queued{}
	q.head++
	q.bytes -= sizeOf(r)
	if q.len() == 0 {
		q.items, q.head = q.items[:0], 0
		if cap(q.items) > keepItems {
			q.items = nil
		}
	}
	return r
}

// remove takes out the runs that take wants, and returns their bytes. The others keep their order.
func (q *queue) remove(take func(*backlog.Run) bool) (bytes int) {
	left := slices.DeleteFunc(q.items[q.head:], func(item queued) bool {
		taken := take(item.run)
		if taken {
			bytes += sizeOf(item.run)
		}
		return taken
	})
	q.items = q.items[:q.head+len(left)]
	q.bytes -= bytes
	return bytes
}
