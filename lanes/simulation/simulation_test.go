package simulation

import (
	"container/heap"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"hooklane/internal/model"
)

var seeds = flag.Int("seeds", 300, "how many worlds to simulate")

const (
	epoch       model.Millis = 1_800_000_000_000
	threeDays                = 72 * time.Hour
	partitions               = 2
	manyOfSeeds              = 30 // enough that every kind of thing happens
)

func TestThreeDays(t *testing.T) {
	var mu sync.Mutex
	seen, ran := map[string]int{}, 0
	t.Cleanup(func() {
		t.Log(seen)
		for _, what := range []string{
			"healthy", "degraded", "failing", "recovering", "probe", "retry", "parked", "disable", "power cut", "restart",
			"retries_exhausted", "deadline_passed", "gone", "rejected", "endpoint_disabled", "endpoint_deleted",
			"batch", "at cap", "at rate limit", "full node", "retry after", "in order", "lost disk", "catching up",
			"resend", "replay", "brought forward", "brought forward in order", "run again", "woken", "overtaken",
		} {
			if ran >= manyOfSeeds && seen[what] == 0 {
				t.Errorf("no seed came to %q, so what follows from it went unchecked", what)
			}
		}
	})
	for seed := range *seeds {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Parallel()
			w := simulate(t, seed)
			mu.Lock()
			defer mu.Unlock()
			ran++
			for what, n := range w.seen {
				seen[what] += n
			}
		})
	}
}

func TestASeedReplays(t *testing.T) {
	if a, b := simulate(t, 1), simulate(t, 1); a.trace != b.trace || a.trace == simulate(t, 2).trace {
		t.Error("the attempts of a run must follow from its seed, and from nothing else")
	}
}

// world is one simulated run.
type world struct {
	t    *testing.T
	seed int
	rand *rand.Rand
	now  model.Millis
	todo agenda

	endpoints []*endpoint
	byID      map[string]*endpoint
	topic     [partitions][]*delivery // nil where the offsets have a gap
	committed [partitions]int
	retries   *retries // nil on one machine
	machine   machine

	seen  map[string]int
	trace uint64
}

func simulate(t *testing.T, seed int) *world {
	w := &world{
		t: t, seed: seed, rand: rand.New(rand.NewPCG(uint64(seed), 0)), now: epoch,
		byID: map[string]*endpoint{}, seen: map[string]int{},
	}
	w.setUpMachine()
	defer w.machine.close()
	w.setUpEndpoints()

	// Events come for three days, and the last of them has three more.
	w.runFor(2*threeDays+time.Hour, w.pump)
	w.checkEnd()
	return w
}

// runFor keeps the appointments of so long from the epoch, and calls pump after each.
func (w *world) runFor(d time.Duration, pump func()) {
	for end := epoch.Add(d); len(w.todo.items) > 0 && w.todo.items[0].at < end; {
		next := heap.Pop(&w.todo).(appointment)
		w.now = next.at
		next.do()
		pump()
	}
}

func (w *world) fatalf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("seed %d, after %v: %s", w.seed, w.now.Sub(epoch), fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.fatalf("%v", err)
	}
}

func (w *world) after(d time.Duration, do func()) {
	w.todo.made++
	heap.Push(&w.todo, appointment{w.now.Add(d), w.todo.made, do})
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rand.Int64N(int64(d))) }
func (w *world) oneIn(n int) bool                   { return w.rand.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

type appointment struct {
	at    model.Millis
	order int
	do    func()
}

type agenda struct {
	items []appointment
	made  int
}

func (a *agenda) Len() int      { return len(a.items) }
func (a *agenda) Swap(i, j int) { a.items[i], a.items[j] = a.items[j], a.items[i] }
func (a *agenda) Push(x any)    { a.items = append(a.items, x.(appointment)) }

func (a *agenda) Less(i, j int) bool {
	x, y := &a.items[i], &a.items[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (a *agenda) Pop() any {
	last := a.items[len(a.items)-1]
	a.items = a.items[:len(a.items)-1]
	return last
}
