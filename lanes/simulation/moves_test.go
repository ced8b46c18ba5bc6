package simulation

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/lanes"
)

const (
	clusterPartitions = 4
	busyTime          = 40 * time.Second // in which events come, endpoints move and nodes fail
	longestPause      = 2 * time.Second
)

func TestMoves(t *testing.T) {
	var mu sync.Mutex
	seen, ran := map[string]int{}, 0
	t.Cleanup(func() {
		t.Log(seen)
		for _, what := range []string{
			"moved", "moved again at once", "moved back", "moved on one node", "exported", "exported twice", "moved while failing",
			"abandoned", "written again", "killed", "frozen", "woke too late", "intake killed", "in order",
		} {
			if ran >= manyOfSeeds && seen[what] == 0 {
				t.Errorf("no seed came to %q, so what follows from it went unchecked", what)
			}
		}
	})
	for seed := range max(1, *seeds/3) { // each takes longer than three days of one node
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Parallel()
			c := simulateCluster(t, seed)
			mu.Lock()
			defer mu.Unlock()
			ran++
			for what, n := range c.seen {
				seen[what] += n
			}
		})
	}
}

// cluster is several nodes, a writer of deliveries and a control plane. In a calm one, nothing fails but receivers.
type cluster struct {
	*world
	calm bool

	receivers []*receiver
	byID      map[string]*receiver
	config    []map[string]model.Placement // by revision

	deliveries [clusterPartitions][]model.Delivery
	commits    [clusterPartitions]int
	retries    [clusterPartitions][]stream.Record
	owners     [clusterPartitions]*clusterNode
	members    []*clusterNode
	intake     intake
}

// receiver is an endpoint, as its server and as the control plane know it.
type receiver struct {
	id        string
	ordered   bool
	most      int // requests at once
	latency   time.Duration
	downUntil model.Millis

	next     *int32        // where it goes after the move that is under way
	movedAt  int           // the revision at which that began
	failing  bool          // as the nodes have reported
	flying   map[int32]int // by partition
	lastSent map[string]*sentEvent
}

func (r *receiver) policy() model.Policy {
	return model.Policy{Ordered: r.ordered, MaxConcurrency: r.most}
}

type sentEvent struct {
	to        *receiver
	id, key   string
	before    *sentEvent // with the same key
	made      model.Millis
	tried     bool
	delivered bool
}

func simulateCluster(t *testing.T, seed int) *cluster {
	w := &world{t: t, seed: seed, rand: rand.New(rand.NewPCG(uint64(seed), 1)), now: epoch, seen: map[string]int{}}
	c := &cluster{world: w, calm: seed%3 == 0, byID: map[string]*receiver{}}
	c.intake.byID = map[string]*sentEvent{}
	placements := map[string]model.Placement{}
	for i := range 5 {
		r := &receiver{
			id: fmt.Sprint("we_", i), ordered: w.oneIn(2), latency: pick(w, 5*time.Millisecond, 100*time.Millisecond, 3*time.Second),
			most: pick(w, 3, 20), flying: map[int32]int{}, lastSent: map[string]*sentEvent{},
		}
		if w.oneIn(3) {
			r.downUntil = epoch.Add(w.upTo(2 * busyTime))
		}
		c.receivers, c.byID[r.id] = append(c.receivers, r), r
		placements[r.id] = model.Placement{Partition: w.rand.Int32N(clusterPartitions)}
	}
	c.config = []map[string]model.Placement{placements, placements}
	for range 1 + w.rand.IntN(3) {
		c.members = append(c.members, c.boot(nil))
	}
	defer func() {
		for _, m := range c.members {
			_ = m.log.Close()
		}
	}()
	for p := range int32(clusterPartitions) {
		c.give(p)
	}
	c.whileBusy(100*time.Millisecond, c.publish)
	c.whileBusy(2*time.Second, c.move)
	if !c.calm {
		c.whileBusy(10*time.Second, c.strike)
	}

	w.runFor(30*time.Minute, func() {
		c.route()
		for _, m := range c.members {
			c.pumpMember(m)
		}
	})
	c.checkSettled()
	return c
}

func (c *cluster) whileBusy(longestGap time.Duration, do func()) {
	c.after(c.upTo(longestGap), func() {
		if c.now < epoch.Add(busyTime) {
			do()
			c.whileBusy(longestGap, do)
		}
	})
}

// delay is how long a step on the broker takes.
func (c *cluster) delay() time.Duration {
	if !c.calm && c.oneIn(40) {
		return c.upTo(3 * time.Second)
	}
	return c.upTo(30 * time.Millisecond)
}

func (c *cluster) latest(r *receiver) model.Placement { return c.config[len(c.config)-1][r.id] }

// place publishes a placement, which each node reads in its own time.
func (c *cluster) place(r *receiver, p model.Placement) {
	next := map[string]model.Placement{}
	for _, other := range c.receivers {
		next[other.id] = c.latest(other)
	}
	next[r.id] = p
	c.config = append(c.config, next)
	revision := len(c.config) - 1
	if p.Moving {
		r.movedAt = revision
		c.count("moved while failing", r.failing)
		c.count("moved on one node", c.owners[p.From] == c.owners[p.Partition])
	}
	for _, m := range c.members {
		c.on(m, c.delay(), func() { c.readConfig(m, revision) })
	}
}

func (c *cluster) move() {
	r, to := pick(c.world, c.receivers...), c.rand.Int32N(clusterPartitions)
	switch at := c.latest(r); {
	case at.Moving && !c.calm: // moves in a row add up their pauses
		r.next = &to
	case !at.Moving && to != at.Partition:
		c.place(r, model.Placement{Partition: to, Moves: at.Moves + 1, Moving: true, From: at.Partition})
	}
}

func (c *cluster) endMove(r *receiver, revision int64) {
	at := c.latest(r)
	if !at.Moving || revision < int64(r.movedAt) {
		return
	}
	c.seen["moved"]++
	next := model.Placement{Partition: at.Partition, Moves: at.Moves}
	if r.next != nil && *r.next != at.Partition {
		c.seen["moved again at once"]++
		c.count("moved back", *r.next == at.From)
		next = model.Placement{Partition: *r.next, Moves: at.Moves + 1, Moving: true, From: at.Partition}
	}
	r.next = nil
	c.place(r, next)
}

// intake writes deliveries as package intake does, and may be slow, or be killed and go on from its commit.
type intake struct {
	events          []*sentEvent
	byID            map[string]*sentEvent
	read, committed int
	writing         bool
	life            int
}

func (c *cluster) publish() {
	r, in := pick(c.world, c.receivers...), &c.intake
	e := &sentEvent{to: r, id: fmt.Sprint(len(in.events)), key: fmt.Sprint(c.rand.IntN(8)), made: c.now}
	e.before, r.lastSent[e.key] = r.lastSent[e.key], e
	in.events, in.byID[e.id] = append(in.events, e), e
}

func (c *cluster) route() {
	in := &c.intake
	if !in.writing && in.read < len(in.events) {
		in.writing = true
		c.writeDeliveries(in.events[in.read:], len(in.events))
	}
}

func (c *cluster) writeDeliveries(events []*sentEvent, upTo int) {
	in, life := &c.intake, c.intake.life
	revision, confirmed := len(c.config)-1, c.now
	c.after(c.delay(), func() {
		if in.life != life {
			return
		}
		for _, e := range events {
			at := c.config[revision][e.to.id]
			d := model.Delivery{
				Origin: model.OriginEvent, Revision: 1, Moves: at.Moves, Made: confirmed, Deadline: confirmed.Add(threeDays),
				Endpoint: e.to.id, Tenant: "m", EventID: e.id, Body: []byte(e.id),
			}
			if e.to.ordered {
				d.Sequence = model.SequenceOf(e.key)
			}
			c.deliveries[at.Partition] = append(c.deliveries[at.Partition], d)
		}
		var again []*sentEvent
		for _, e := range events {
			if e.to.ordered && c.now.Sub(confirmed) >= model.PlacementLease && c.latest(e.to).Moves > c.config[revision][e.to.id].Moves {
				again = append(again, e)
			}
		}
		if len(again) > 0 {
			c.seen["written again"]++
			c.writeDeliveries(again, upTo)
			return
		}
		in.read, in.writing = upTo, false
		if c.oneIn(10) {
			in.committed = upTo
		}
	})
}

func (c *cluster) strike() {
	switch m := pick(c.world, c.members...); {
	case c.oneIn(4):
		c.seen["intake killed"]++
		in := &c.intake
		in.life++
		in.writing = true
		c.after(c.upTo(5*time.Second), func() { in.life, in.read, in.writing = in.life+1, in.committed, false })
	case m.dead || m.frozen:
	case c.oneIn(2):
		c.kill(m)
	default:
		c.freeze(m)
	}
}

// receive judges an attempt as its receiver sees it, and answers it.
func (c *cluster) receive(a *lanes.Attempt) model.Result {
	e := c.intake.byID[a.Run.EventID]
	r := e.to
	switch {
	case r.ordered && !e.tried && e.before != nil && !e.before.delivered:
		c.fatalf("%s got %s before %s, which has the same key", r.id, e.id, e.before.id)
	case !c.calm:
	case !e.tried && r.downUntil == 0 && r.latency < time.Second && c.now.Sub(e.made) > longestPause:
		c.fatalf("%s is healthy, but waited %v for %s", r.id, c.now.Sub(e.made), e.id)
	case e.delivered && (!r.ordered || r.latency <= time.Second):
		c.fatalf("%s got %s twice, though nothing has failed", r.id, e.id)
	case r.failing && a.Trigger() != model.TriggerProbe && c.now < r.downUntil:
		c.fatalf("%s is failing, but got %s, which is no probe", r.id, e.id)
	}
	atOnce := 1
	for partition, n := range r.flying {
		atOnce += n
		if c.calm && n > 0 && partition != a.Run.Partition && r.latency < time.Second {
			c.fatalf("%s has requests from two partitions at once", r.id)
		}
	}
	if c.calm && atOnce > r.most {
		c.fatalf("%s has %d requests at once, but allows %d", r.id, atOnce, r.most)
	}
	c.count("in order", r.ordered && e.before != nil)
	c.count("abandoned", c.calm && e.delivered)
	e.tried = true
	if c.now < r.downUntil {
		return model.Result{StartedAt: c.now.Time(), Duration: r.latency, Fault: model.FaultRefused}
	}
	e.delivered = true
	return model.Result{StartedAt: c.now.Time(), Duration: r.latency, StatusCode: 200}
}

func (c *cluster) checkSettled() {
	for _, e := range c.intake.events {
		if !e.delivered {
			c.fatalf("%s of %s was lost", e.id, e.to.id)
		}
	}
	for _, r := range c.receivers {
		if at := c.latest(r); at.Moving {
			c.fatalf("%s is still moving: %+v", r.id, at)
		}
	}
	for _, m := range c.members {
		if s := m.lanes.Stats(); m.log.Waiting() != 0 || s.QueuedBytes != 0 || s.MainSlots+s.SlowSlots != 0 {
			c.fatalf("all has ended, but a retry log holds %d and its scheduler %+v", m.log.Waiting(), s)
		}
	}
}
