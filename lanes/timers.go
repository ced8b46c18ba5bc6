package lanes

import (
	"container/heap"

	"hooklane/internal/model"
)

// timers is a heap of the lanes that need a review at a known time.
type timers []*lane

// set makes l wake no later than at. An earlier wake stands: a needless review
// is cheaper than moving the lane in the heap at every attempt.
func (t *timers) set(l *lane, at model.Millis) {
	if at >= l.wake {
		return
	}
	armed := l.wake != model.Never
	l.wake = at
	if armed {
		heap.Fix(t, l.timer)
	} else {
		heap.Push(t, l)
	}
}

func (t *timers) cancel(l *lane) {
	if l.wake != model.Never {
		heap.Remove(t, l.timer)
		l.wake = model.Never
	}
}

func (t *timers) next() model.Millis {
	if len(*t) == 0 {
		return model.Never
	}
	return (*t)[0].wake
}

func (t *timers) Len() int           { return len(*t) }
func (t *timers) Less(i, j int) bool { return (*t)[i].wake < (*t)[j].wake }

func (t *timers) Swap(i, j int) {
	h := *t
	h[i], h[j] = h[j], h[i]
	h[i].timer, h[j].timer = i, j
}

func (t *timers) Push(x any) {
	l := x.(*lane)
	l.timer = len(*t)
	*t = append(*t, l)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	l := (*t)[last]
	(*t)[last] = nil
	*t = (*t)[:last]
	return l
}
