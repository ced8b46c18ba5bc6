package lanes

// link lets its owner be in one list at a time, with no allocation.
type link[T any] struct {
	prev, next *link[T]
	owner      *T
}

// list is a doubly linked list. The zero list is empty.
type list[T any] struct {
	first, last *link[T]
	len         int
}

// front returns nil if the list is empty.
func (l *list[T]) front() *T {
	if l.first == nil {
		return nil
	}
	return l.first.owner
}

func (l *list[T]) push(k *link[T], owner *T) {
	*k = link[T]{prev: l.last, owner: owner}
	if l.last == nil {
		l.first = k
	} else {
		l.last.next = k
	}
	l.last = k
	l.len++
}

// remove does nothing to a link that is in no list.
func (l *list[T]) remove(k *link[T]) {
	if k.owner == nil {
		return
	}
	if k.prev == nil {
		l.first = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.last = k.prev
	} else {
		k.next.prev = k.prev
	}
	*k = link[T]{}
	l.len--
}

// rotate moves the front to the back.
func (l *list[T]) rotate() {
	k, owner := l.first, l.first.owner
	l.remove(k)
	l.push(k, owner)
}

func (l *list[T]) all(yield func(*T) bool) {
	for k := l.first; k != nil; k = k.next {
		if !yield(k.owner) {
			return
		}
	}
}
