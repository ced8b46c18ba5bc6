package lanes

// link lets its owner be in one list at a time, with no allocation.
type link[T any] struct {
	prev, next *link[T]
	owner      *T
}

// list is a doubly linked list, whose last link leads back to its first. The zero list is empty.
type list[T any] struct {
	first *link[T]
	len   int
}

// front returns nil if the list is empty.
func (l *list[T]) front() *T {
	if l.len == 0 {
		return nil
	}
	return l.first.owner
}

// back needs a list that is not empty.
func (l *list[T]) back() *T { return l.first.prev.owner }

func (l *list[T]) push(k *link[T], owner *T) {
	if l.len == 0 {
		l.first, k.prev = k, k
	}
	*k = link[T]{prev: l.first.prev, next: l.first, owner: owner}
	k.prev.next, k.next.prev = k, k
	l.len++
}

// remove does nothing to a link that is in no list.
func (l *list[T]) remove(k *link[T]) {
	if k.owner == nil {
		return
	}
	if l.first == k {
		l.first = k.next
	}
	k.prev.next, k.next.prev = k.next, k.prev
	*k = link[T]{}
	l.len--
	if l.len == 0 {
		l.first = nil // or it would keep the last owner from being collected
	}
}

// rotate moves the front to the back.
func (l *list[T]) rotate() { l.first = l.first.next }

// all yields the owners from the front. The list must not change meanwhile.
func (l *list[T]) all(yield func(*T) bool) {
	for k, left := l.first, l.len; left > 0 && yield(k.owner); left-- {
		k = k.next
	}
}
