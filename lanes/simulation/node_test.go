package simulation

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/lanes"
	"hooklane/wal"
)

// machine is what outlives a node.
type machine struct {
	cfg  lanes.Config
	disk *vfs.MemFS
	node *node // nil while it is down
}

// node does the duties that package lanes lists, each after a random delay.
type node struct {
	lanes  *lanes.Scheduler
	log    *wal.Store
	mirror *wal.Mirror // nil on one machine

	read      [partitions]int
	unsettled [partitions]map[int]bool
	flying    int
	following bool
	writing   bool
	wake      model.Millis
	stopping  bool
	released  bool
}

func (w *world) setUpMachine() {
	w.machine = machine{disk: vfs.NewCrashableMem(), cfg: lanes.Config{
		MaxInFlight: pick(w, 9, 30, 1000), InFlightBytes: 64 << 10, SlowShare: 0.33, Reserve: 0.2, SlowAfter: 2 * time.Second,
		MaxConcurrency: pick(w, 8, 50), StartConcurrency: 4, DialRate: pick(w, 5, 300), CapGrowth: 0.05, PushBackShare: 0.1,
		LaneQueue: pick(w, 5, 30, 2000), QueueBytes: pick(w, 8<<10, 1<<20), ParkAfter: 30 * time.Second,
		Schedule: waits(15*time.Second, 2*time.Minute, 10*time.Minute, time.Hour, 3*time.Hour, 6*time.Hour, 12*time.Hour, 24*time.Hour, 24*time.Hour),
		Jitter:   0.2, MaxRetryAfter: 24 * time.Hour,
		HealthWindow: 2 * time.Minute, FailingAfter: 10 * time.Second,
		ProbeInterval: time.Minute, ProbeStretchAfter: time.Hour, MaxProbeInterval: 30 * time.Minute,
		RecoverStep: time.Minute, DisableAfter: threeDays,
	}}
	if w.seed%2 == 1 {
		w.retries = new(retries)
	}
	w.boot()
	for range w.rand.IntN(8) {
		w.after(w.eventfulTime(), pick(w, w.cutPower, w.cutPower, w.stop))
	}
}

func (m *machine) close() {
	if m.node != nil {
		_ = m.node.log.Close()
		m.node = nil
	}
}

func (w *world) boot() {
	n := &node{read: w.committed, wake: model.Never}
	var contents backlog.Contents
	if w.retries != nil {
		w.openMirrored(n)
	} else {
		var err error
		n.log, contents, err = wal.OpenStore("", wal.Options{FS: w.machine.disk})
		w.must(err)
	}
	for p := range n.unsettled {
		n.unsettled[p] = map[int]bool{}
	}
	terms := func(id string) lanes.Settings { return w.byID[id].known }
	n.lanes = lanes.New(w.now, w.machine.cfg, terms, rand.New(rand.NewPCG(w.rand.Uint64(), 0)))
	n.lanes.Restore(w.now, contents)
	w.machine.node = n
	if n.mirror != nil {
		w.tend(n)
	}
}

func (w *world) cutPower() {
	if w.machine.node != nil {
		w.seen["power cut"]++
		w.machine.disk = w.machine.disk.CrashClone(vfs.CrashCloneCfg{})
		if w.retries != nil && w.oneIn(2) {
			w.seen["lost disk"]++
			w.machine.disk = vfs.NewCrashableMem()
		}
		w.down()
	}
}

func (w *world) stop() {
	if n := w.machine.node; n != nil && !n.stopping {
		n.stopping = true
		n.lanes.Hold(w.now, func(int32) bool { return true })
		w.onNode(time.Second, func() {
			n.lanes.Release(w.now)
			n.released = true
		})
	}
}

func (w *world) down() {
	w.machine.close()
	w.forgetNode()
	w.after(w.upTo(pick(w, 100*time.Millisecond, time.Minute)), w.boot)
}

// onNode is after, unless the node has gone by then.
func (w *world) onNode(d time.Duration, do func()) {
	n := w.machine.node
	w.after(d, func() {
		if w.machine.node == n {
			do()
		}
	})
}

// pump lets the node do all that it can at this moment.
func (w *world) pump() {
	n := w.machine.node
	if n == nil {
		return
	}
	if !n.stopping {
		w.fetch(n)
	}
	if n.mirror != nil && !n.following && !n.writing {
		w.follow(n)
	}
	for a := n.lanes.Next(w.now); a != nil; a = n.lanes.Next(w.now) {
		w.send(n, a)
	}
	switch pending := n.lanes.Pending(); {
	case n.writing:
	case pending.Queries && !pending.Urgent && w.oneIn(2):
		w.write(n, n.lanes.Ask(w.now))
	case pending.Bytes > 0 || pending.Queries:
		w.write(n, n.lanes.Ready(w.now))
	case n.released:
		w.seen["restart"]++
		w.commit(n)
		if w.committed != n.read {
			w.fatalf("a clean stop committed %v of %v", w.committed, n.read)
		}
		w.down()
		return
	}
	if wake := n.lanes.Wake(); wake <= w.now {
		w.fatalf("the scheduler has nothing to send, but asks to be woken at once")
	} else if wake < n.wake {
		n.wake = wake
		w.onNode(wake.Sub(w.now), func() {
			if n.wake == wake {
				n.wake = model.Never
			}
		})
	}
}

func (w *world) fetch(n *node) {
	for p, records := range w.topic {
		for ; n.read[p] < len(records); n.read[p]++ {
			d := records[n.read[p]]
			if d == nil {
				continue
			}
			run := &backlog.Run{Delivery: d.Delivery, Partition: int32(p), Offset: int64(d.offset)}
			covered, err := n.log.Covers(run)
			if w.must(err); !covered {
				n.unsettled[p][d.offset] = true
				d.to.inMemory++
				w.noteOffer(n, d)
				n.lanes.Offer(w.now, run)
			}
		}
	}
}

func (w *world) send(n *node, a *lanes.Attempt) {
	parts, first := append([]*lanes.Attempt{a}, a.Others...), w.deliveryOf(a.Run)
	w.checkRequest(n, first.to, len(parts))
	result := first.to.answer(first)
	result.StartedAt = w.now.Time()
	var deliveries []*delivery
	for _, part := range parts {
		d := w.deliveryOf(part.Run)
		w.checkAttempt(d, part)
		d.accepted = d.accepted || result.Delivered()
		d.flying, d.tried = true, true
		deliveries = append(deliveries, d)
	}
	first.to.flying++
	first.to.flyingRuns += len(parts)
	n.flying++
	w.onNode(result.Duration, func() {
		first.to.flying--
		first.to.flyingRuns -= len(parts)
		n.flying--
		for i, d := range deliveries {
			d.flying = false
			if result.RetryAfter > 0 {
				d.notBefore = w.now.Add(result.RetryAfter)
			}
			if !result.LocalFault {
				d.attempts, d.lastAnswer = parts[i].Number, w.now
			}
		}
		n.lanes.Finish(w.now, a, &result)
	})
}

// write takes a batch through its steps, between any two of which the power may go.
func (w *world) write(n *node, b *lanes.Batch) {
	n.writing = true
	for _, at := range b.Settled {
		w.topic[at.Partition][at.Offset].to.inMemory--
	}
	if n.lanes.Pending().Bytes == 0 {
		w.checkBounds(n)
	}
	step := pick(w, 2*time.Millisecond, 20*time.Millisecond, 500*time.Millisecond)
	w.onNode(w.upTo(step), func() {
		w.checkOutcomes(b)
		w.onNode(w.upTo(step), func() {
			w.mirrorChanges(n, &b.Exchange)
			w.checkChanges(b)
			if n.mirror != nil && w.oneIn(2000) {
				w.cutPower()
				return
			}
			answers, err := n.log.Exchange(&b.Exchange)
			w.must(err)
			w.onNode(w.upTo(step), func() {
				for _, at := range b.Settled {
					if !n.unsettled[at.Partition][int(at.Offset)] {
						w.fatalf("%v was settled twice", at)
					}
					delete(n.unsettled[at.Partition], int(at.Offset))
				}
				if w.oneIn(5) {
					w.commit(n)
				}
				n.writing = false
				n.lanes.Advance(w.now, answers)
			})
		})
	})
}

func (w *world) commit(n *node) {
	for p := range w.committed {
		w.committed[p] = slices.Min(append(slices.Collect(maps.Keys(n.unsettled[p])), n.read[p]))
	}
}
