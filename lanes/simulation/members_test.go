package simulation

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/lanes"
	"hooklane/wal"
)

// clusterNode is one life of a node in a cluster. It does what package dispatch does, each step after a random delay.
type clusterNode struct {
	disk   *vfs.MemFS
	lanes  *lanes.Scheduler
	log    *wal.Store
	mirror *wal.Mirror

	revision  int
	read      map[int32]int // of the partitions that it believes it has
	unsettled map[int32]map[int]bool

	writing, following bool
	wake               model.Millis

	dead, frozen bool
	thawed       []func() // the steps that came due while it was frozen
}

func (c *cluster) boot(disk *vfs.MemFS) *clusterNode {
	if disk == nil {
		disk = vfs.NewCrashableMem()
	}
	m := &clusterNode{
		disk: disk, revision: len(c.config) - 1, read: map[int32]int{}, unsettled: map[int32]map[int]bool{}, wake: model.Never,
	}
	var err error
	m.log, m.mirror, err = wal.OpenMirror("", "retries", wal.Options{FS: disk})
	c.must(err)
	settings := func(id string) lanes.Settings {
		return lanes.Settings{
			Revision: int64(m.revision), Renewed: 1, Status: model.StatusEnabled, TenantID: "m",
			Policy: c.byID[id].policy(), Placement: new(c.config[m.revision][id]),
		}
	}
	m.lanes = lanes.New(c.now, lanes.Config{
		MaxInFlight: 1000, InFlightBytes: 64 << 10, SlowShare: 0.33, Reserve: 0.2, SlowAfter: 2 * time.Second,
		MaxConcurrency: 20, StartConcurrency: 4, DialRate: 300, CapGrowth: 0.05, PushBackShare: 0.1,
		LaneQueue: pick(c.world, 5, 2000), QueueBytes: 1 << 20, ParkAfter: 30 * time.Second,
		Schedule: slices.Repeat(waits(10*time.Second), 50), Jitter: 0.2, MaxRetryAfter: time.Hour,
		HealthWindow: 2 * time.Minute, FailingAfter: 2 * time.Second,
		ProbeInterval: 10 * time.Second, ProbeStretchAfter: time.Hour, MaxProbeInterval: 30 * time.Second,
		RecoverStep: time.Second, DisableAfter: threeDays,
	}, settings, rand.New(rand.NewPCG(c.rand.Uint64(), 0)))
	return m
}

// on is after, for a step that a dead member never takes, and a frozen one takes late.
func (c *cluster) on(m *clusterNode, d time.Duration, do func()) {
	c.after(d, func() {
		if m.frozen {
			m.thawed = append(m.thawed, do)
		} else if !m.dead {
			do()
		}
	})
}

// give hands a partition to some member that is running, as soon as there is one.
func (c *cluster) give(p int32) {
	m := pick(c.world, c.members...)
	if _, has := m.read[p]; m.dead || m.frozen || m.writing || has {
		c.after(100*time.Millisecond, func() { c.give(p) })
		return
	}
	barriers := m.mirror.Barriers([]int32{p})
	c.produce(barriers)
	_, err := m.mirror.Own(c.now, "topic", barriers)
	c.must(err)
	c.owners[p], m.read[p], m.unsettled[p] = m, c.commits[p], map[int]bool{}
	c.readConfig(m, m.revision)
}

func (c *cluster) takeAway(m *clusterNode) {
	for p, owner := range c.owners {
		if owner == m {
			c.owners[p] = nil
			c.after(c.upTo(3*time.Second), func() { c.give(int32(p)) })
		}
	}
}

func (c *cluster) kill(m *clusterNode) {
	c.seen["killed"]++
	var disk *vfs.MemFS
	if c.oneIn(2) {
		c.must(m.log.Flush())
		disk = m.disk.CrashClone(vfs.CrashCloneCfg{})
	}
	m.dead, m.frozen, m.thawed = true, false, nil
	c.takeAway(m)
	c.after(c.upTo(5*time.Second), func() {
		_ = m.log.Close()
		c.members[slices.Index(c.members, m)] = c.boot(disk)
	})
}

// freeze stops a member for so long that it may lose its partitions. It then goes on for a moment before it finds out.
func (c *cluster) freeze(m *clusterNode) {
	c.seen["frozen"]++
	m.frozen = true
	tooLong := c.oneIn(2)
	if tooLong {
		c.takeAway(m)
	}
	c.after(c.upTo(15*time.Second), func() {
		m.frozen = false
		for _, step := range m.thawed {
			step()
		}
		m.thawed = nil
		if tooLong {
			c.seen["woke too late"]++
			c.after(c.upTo(time.Second), func() {
				if !m.dead {
					c.kill(m)
				}
			})
		}
	})
}

func (c *cluster) readConfig(m *clusterNode, revision int) {
	m.revision = max(m.revision, revision)
	for _, r := range c.receivers {
		m.lanes.Refresh(c.now, r.id)
		at := c.config[m.revision][r.id]
		if _, has := m.read[at.Partition]; has && at.Moving {
			m.lanes.Expect(c.now, r.id, at.Partition)
		}
	}
}

func (c *cluster) produce(records []stream.Record) {
	for i := range records {
		r := &records[i]
		r.Offset = int64(len(c.retries[r.Partition]))
		c.retries[r.Partition] = append(c.retries[r.Partition], r.Clone())
	}
}

func (c *cluster) pumpMember(m *clusterNode) {
	if m.dead || m.frozen {
		return
	}
	for _, p := range slices.Sorted(maps.Keys(m.read)) {
		for ; m.read[p] < len(c.deliveries[p]); m.read[p]++ {
			run := &backlog.Run{Delivery: c.deliveries[p][m.read[p]], Partition: p, Offset: int64(m.read[p])}
			covered, err := m.log.Covers(run)
			if c.must(err); !covered {
				m.unsettled[p][m.read[p]] = true
				m.lanes.Offer(c.now, run)
			}
		}
	}
	if !m.following && !m.writing {
		c.followRetries(m)
	}
	for a := m.lanes.Next(c.now); a != nil; a = m.lanes.Next(c.now) {
		result, r, partition := c.receive(a), c.byID[a.Run.Endpoint], a.Run.Partition
		r.flying[partition]++
		c.on(m, result.Duration, func() {
			r.flying[partition]--
			m.lanes.Finish(c.now, a, &result)
		})
	}
	if pending := m.lanes.Pending(); !m.writing && !m.following && (pending.Bytes > 0 || pending.Queries) {
		c.writeBatch(m, m.lanes.Ready(c.now))
	}
	if wake := m.lanes.Wake(); wake < m.wake {
		m.wake = wake
		c.on(m, max(time.Millisecond, wake.Sub(c.now)), func() {
			if m.wake == wake {
				m.wake = model.Never
			}
		})
	}
}

func (c *cluster) followRetries(m *clusterNode) {
	var unread []stream.Record
	for _, p := range slices.Sorted(maps.Keys(m.read)) {
		rest := c.retries[p][m.mirror.Positions()[stream.Partition{Topic: "retries", Index: p}].Offset:]
		unread = append(unread, rest[:min(len(rest), 1+c.rand.IntN(100))]...)
	}
	if len(unread) == 0 {
		return
	}
	m.following = true
	c.on(m, c.delay()/4, func() {
		m.following = false
		contents, err := m.mirror.Apply(c.now, unread)
		c.must(err)
		m.lanes.Restore(c.now, contents)
		if pending := m.lanes.Pending(); pending.Bytes > 0 || pending.Queries { // the writer has its turn too
			c.writeBatch(m, m.lanes.Ready(c.now))
		}
	})
}

// writeBatch takes a batch through its steps, between any two of which the member may die or freeze.
func (c *cluster) writeBatch(m *clusterNode, b *lanes.Batch) {
	m.writing = true
	var replies []backlog.Reply
	c.inTurn(m, func() {
		for _, o := range b.Outcomes {
			switch r := c.byID[o.Endpoint]; o.Kind {
			case model.OutcomeMoved:
				c.after(c.delay(), func() { c.endMove(r, o.Revision) })
			case model.OutcomeHealth:
				r.failing = o.Health == model.Failing
			case model.OutcomeDead:
				c.fatalf("%s of %s has failed: %s", o.EventID, r.id, o.Reason)
			}
		}
		for _, request := range b.Requests {
			c.deliveries[request.From] = append(c.deliveries[request.From], *request.Delivery())
		}
	}, func() {
		for _, change := range b.Changes {
			c.count("exported", change.Op == backlog.OpExport)
			c.count("exported twice", change.Op == backlog.OpExport && change.Run.Exported > 0)
		}
		exports := m.mirror.Exports(&b.Exchange)
		c.produce(exports)
		m.mirror.WroteExports(&b.Exchange, exports)
	}, func() {
		records := m.mirror.Records(&b.Exchange)
		c.produce(records)
		m.mirror.Wrote(records)
		var err error
		replies, err = m.log.Exchange(&b.Exchange)
		c.must(err)
	}, func() {
		for _, at := range b.Settled {
			if !m.unsettled[at.Partition][int(at.Offset)] {
				c.fatalf("%v was settled twice", at)
			}
			delete(m.unsettled[at.Partition], int(at.Offset))
		}
		for p, owner := range c.owners {
			if p := int32(p); owner == m && c.oneIn(10) {
				c.commits[p] = slices.Min(append(slices.Collect(maps.Keys(m.unsettled[p])), m.read[p]))
			}
		}
		m.writing = false
		m.lanes.Advance(c.now, replies)
	})
}

func (c *cluster) inTurn(m *clusterNode, steps ...func()) {
	if len(steps) > 0 {
		c.on(m, c.delay()/2, func() {
			steps[0]()
			c.inTurn(m, steps[1:]...)
		})
	}
}
