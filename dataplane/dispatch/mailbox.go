package dispatch

import "sync/atomic"

// mailbox passes requests from any goroutines to one. It takes no lock and allocates nothing, and its reader gets all
// that has gathered at once: a single request when the node is idle, and hundreds when it is busy.
type mailbox struct {
	newest atomic.Pointer[request] // linked by request.next to the older ones
	filled chan struct{}           // signalled when the mailbox is no longer empty
}

func newMailbox() *mailbox { return &mailbox{filled: make(chan struct{}, 1)} }

func (m *mailbox) put(req *request) {
	for {
		older := m.newest.Load()
		req.next = older
		if !m.newest.CompareAndSwap(older, req) {
			continue
		}
		if older == nil {
			m.wake()
		}
		return
	}
}

func (m *mailbox) wake() {
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

// drain empties the mailbox, and gives its requests to visit, oldest first.
func (m *mailbox) drain(visit func(*request)) {
	var oldest *request
	for req := m.newest.Swap(nil); req != nil; {
		older := req.next
		req.next = oldest
		oldest, req = req, older
	}
	for req := oldest; req != nil; {
		newer := req.next // first, since visit may put the request in another mailbox
		visit(req)
		req = newer
	}
}
