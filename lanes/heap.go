package lanes

import "container/heap"

// heapEntry lets a lane be in one laneHeap, with no allocation.
type heapEntry struct {
	lane     *lane // nil while the entry is in no heap
	key      int64
	tiebreak float64
	index    int
}

// laneHeap is a priority queue of lanes, with the lowest key first. The zero laneHeap is empty.
type laneHeap []*heapEntry

// set adds a lane's entry, or moves the entry if the heap has it.
func (h *laneHeap) set(e *heapEntry, l *lane, key int64, tiebreak float64) {
	e.key, e.tiebreak = key, tiebreak
	if e.lane != nil {
		heap.Fix(h, e.index)
		return
	}
	e.lane = l
	heap.Push(h, e)
}

// remove takes an entry out, if the heap has it.
func (h *laneHeap) remove(e *heapEntry) {
	if e.lane != nil {
		heap.Remove(h, e.index)
		e.lane = nil
	}
}

// The methods below are for container/heap.

func (h *laneHeap) Len() int { return len(*h) }

func (h *laneHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.key < b.key || a.key == b.key && a.tiebreak < b.tiebreak
}

func (h *laneHeap) Swap(i, j int) {
	entries := *h
	entries[i], entries[j] = entries[j], entries[i]
	entries[i].index, entries[j].index = i, j
}

func (h *laneHeap) Push(x any) {
	e := x.(*heapEntry)
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *laneHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
