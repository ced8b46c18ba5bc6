// Package fair shares a resource that is held for a while, such as memory or connections, between parties.
//
// Taking turns is not enough for that, since whoever has a turn may keep what it got. So a party may hold
// at most four times what it leaves free. Alone it gets four fifths of a pool. Busy ones come to
// equal parts as they give back and take again. This is Choudhury and Hahne's dynamic threshold.
//
// Nothing is taken back here. Where a party can hold on for long, the pool's user adds a reserve or an eviction.
package fair

import (
	"container/list"
	"context"
	"errors"
	"strings"
	"sync"
)

// HeldPerFree is how many times what it leaves free a party may hold.
const HeldPerFree = 4

// ErrOverShare is the error of a party that waited in vain while it held at least an equal part.
var ErrOverShare = errors.New("over its share")

// Admits reports whether a party that holds some of a resource may have n more of what is free.
// One that holds nothing may overdraw it, so that a request of any size is met in the end.
func Admits(held, n, free int64) bool {
	return free > 0 && (held == 0 || held+n <= HeldPerFree*(free-n))
}

// Pool is safe for concurrent use.
type Pool struct {
	size int64

	mu      sync.Mutex
	used    int64
	parties map[string]*party // those that hold or wait
	queue   list.List         // of the parties that wait, each behind those whose last turn was earlier
}

type party struct {
	name    string
	held    int64
	waiters list.List     // of *waiter, oldest first
	place   *list.Element // in the queue
}

type waiter struct {
	n       int64
	granted chan struct{}
}

// NewPool returns a pool that is all free.
func NewPool(size int64) *Pool { return &Pool{size: size, parties: map[string]*party{}} }

// Size returns what the pool was made with.
func (p *Pool) Size() int64 { return p.size }

// Used returns what all parties hold.
func (p *Pool) Used() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// Waiting returns how many parties wait.
func (p *Pool) Waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue.Len()
}

// Held returns what a party holds.
func (p *Pool) Held(name string) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if holder := p.parties[name]; holder != nil {
		return holder.held
	}
	return 0
}

// Waiters returns how many of a party's takes are waiting.
func (p *Pool) Waiters(name string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if taker := p.parties[name]; taker != nil {
		return taker.waiters.Len()
	}
	return 0
}

// Largest returns a party that holds the most.
func (p *Pool) Largest() (name string, held int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, holder := range p.parties {
		if holder.held > held {
			name, held = holder.name, holder.held
		}
	}
	return name, held
}

// TryTake takes n if the party may have it now.
func (p *Pool) TryTake(name string, n int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	taker := p.party(name)
	defer p.dropIfIdle(taker)
	return p.tryTake(taker, n)
}

func (p *Pool) tryTake(taker *party, n int64) bool {
	if taker.place != nil || !Admits(taker.held, n, p.size-p.used) {
		return false
	}
	p.add(taker, n)
	return true
}

// Take waits until the party may have n. Waiting parties take turns. When ctx
// ends first, the error wraps ctx's, and ErrOverShare if that is why.
func (p *Pool) Take(ctx context.Context, name string, n int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	taker := p.party(name)
	if p.tryTake(taker, n) {
		return nil
	}
	w := &waiter{n: n, granted: make(chan struct{})}
	place := taker.waiters.PushBack(w)
	if taker.place == nil {
		taker.place = p.queue.PushBack(taker)
	}

	p.mu.Unlock()
	select {
	case <-w.granted:
	case <-ctx.Done():
	}
	p.mu.Lock()

	select {
	case <-w.granted:
		return nil
	default:
	}
	taker.waiters.Remove(place)
	over := taker.held > 0 && taker.held >= p.used/int64(len(p.parties))
	p.dropIfIdle(taker)
	p.serve() // the one behind it may want less
	if over {
		return errors.Join(ErrOverShare, ctx.Err())
	}
	return ctx.Err()
}

// Force takes n whatever is free.
func (p *Pool) Force(name string, n int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(p.party(name), n)
}

// Release gives back some of what a party has taken.
func (p *Pool) Release(name string, n int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	giver := p.party(name)
	p.add(giver, -n)
	p.dropIfIdle(giver)
	p.serve()
}

// serve goes round the queue until nobody in it can be served.
func (p *Pool) serve() {
	for passed := 0; passed < p.queue.Len() && p.used < p.size; {
		next := p.queue.Front().Value.(*party)
		p.queue.MoveToBack(next.place)
		first := next.waiters.Front()
		w := first.Value.(*waiter)
		if !Admits(next.held, w.n, p.size-p.used) {
			passed++
			continue
		}
		passed = 0
		p.add(next, w.n)
		next.waiters.Remove(first)
		close(w.granted)
		p.dropIfIdle(next)
	}
}

func (p *Pool) add(to *party, n int64) {
	to.held += n
	p.used += n
}

func (p *Pool) party(name string) *party {
	found := p.parties[name]
	if found == nil {
		found = &party{name: strings.Clone(name)}
		p.parties[found.name] = found
	}
	return found
}

// dropIfIdle takes a party out of the queue if it does not wait, and forgets it if it holds nothing either.
func (p *Pool) dropIfIdle(of *party) {
	if of.waiters.Len() > 0 {
		return
	}
	if of.place != nil {
		p.queue.Remove(of.place)
		of.place = nil
	}
	if of.held == 0 {
		delete(p.parties, of.name)
	}
}
