package wal_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/internal/stream"
	"hooklane/wal"
)

const (
	onePartition              = 2 // that of newRun
	start        model.Millis = 1_800_000_000_000
)

// topic is one partition of the retries topic.
type topic struct {
	identity string
	records  []stream.Record
	next     int64
}

func (tp *topic) produce(records []stream.Record) {
	for i := range records {
		r := &records[i]
		r.Offset = tp.next
		tp.next++
		tp.records = append(tp.records, stream.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Partition: r.Partition, Offset: r.Offset})
	}
}

func (tp *topic) compact(keepTombstones bool) {
	last := map[string]int64{}
	for _, r := range tp.records {
		last[string(r.Key)] = r.Offset
	}
	tp.records = slices.DeleteFunc(tp.records, func(r stream.Record) bool {
		return r.Offset != last[string(r.Key)] || r.Value == nil && !keepTombstones
	})
}

// owner is a node that believes it owns the partition.
type owner struct {
	*testing.T
	*wal.Mirror
	log    *wal.Store
	topic  *topic
	now    model.Millis
	erased []int32
}

func own(t *testing.T, tp *topic, fs vfs.FS, now model.Millis) *owner {
	log, m, err := wal.OpenMirror(dir, "retries", wal.Options{FS: fs})
	must(t, err)
	o := &owner{T: t, Mirror: m, log: log, topic: tp, now: now}
	t.Cleanup(o.close)
	o.claim()
	return o
}

func (o *owner) claim() {
	barriers := o.Barriers([]int32{onePartition})
	o.topic.produce(barriers)
	var err error
	o.erased, err = o.Own(o.now, o.topic.identity, barriers)
	must(o.T, err)
}

func (o *owner) close() {
	if o.log != nil {
		must(o.T, o.log.Close())
		o.log = nil
	}
}

func (o *owner) exchange(x backlog.Exchange) []backlog.Reply {
	records := o.Records(&x)
	o.topic.produce(records)
	o.Wrote(records)
	return txn(o.T, o.log, x)
}

func (o *owner) change(changes ...backlog.Change) { o.exchange(backlog.Exchange{Changes: changes}) }

func (o *owner) position() int64 {
	return o.Positions()[stream.Partition{Topic: "retries", Index: onePartition}].Offset
}

// follow reads up to n records.
func (o *owner) follow(n int) backlog.Contents {
	unread := slices.DeleteFunc(slices.Clone(o.topic.records), func(r stream.Record) bool { return r.Offset < o.position() })
	c, err := o.Apply(o.now, unread[:min(n, len(unread))])
	must(o.T, err)
	return c
}

func (o *owner) catchUp() *owner {
	o.follow(len(o.topic.records))
	return o
}

func (o *owner) borrow(n int) []*backlog.Run {
	return o.exchange(backlog.Exchange{Queries: []backlog.Query{{Endpoint: "we", Partition: onePartition, Now: 0x50, Due: n}}})[0].Due
}

func (o *owner) lends(want ...int64) []*backlog.Run {
	o.Helper()
	runs := o.borrow(100)
	if got := offsets(runs...); fmt.Sprint(got) != fmt.Sprint(want) {
		o.Fatalf("lent %v, want %v", got, want)
	}
	return runs
}

func TestANewOwnerLendsNothingUntilItHasCaughtUp(t *testing.T) {
	tp, health := &topic{identity: "a"}, model.Health{State: model.Failing}
	old := own(t, tp, vfs.NewMem(), start).catchUp()
	old.change(put(ordered(1)), put(ordered(2)), put(newRun(3, []byte("body"))))
	old.exchange(backlog.Exchange{HealthUpdates: []backlog.HealthUpdate{{Endpoint: "we", Partition: onePartition, Health: health}}})
	head := old.lends(1, 3)[0]
	head.Attempts = 5
	old.change(put(head))
	tp.compact(true) // the first of the sequence now comes after the second

	o := own(t, tp, vfs.NewMem(), start)
	o.change(put(ordered(4)))
	if c := o.follow(5); len(c.Backlogs) > 0 || o.Behind() == 0 {
		t.Fatalf("before its barrier it told of %+v, %d behind", c, o.Behind())
	}
	o.lends()
	c := o.follow(1)
	if len(c.Health) != 1 || c.Health[0].Health != health || len(c.Backlogs) != 1 || c.Backlogs[0].Backlog.Count != 4 || o.Behind() != 0 {
		t.Fatalf("caught up with %+v, %d behind", c, o.Behind())
	}
	runs := o.lends(1, 3)
	if runs[0].Attempts != 5 || string(runs[1].Body) != "body" {
		t.Errorf("got %+v and %+v", runs[0], runs[1])
	}
	o.change(remove(runs[0]))
	o.change(remove(o.lends(2)[0]))
	o.lends(4)
}

func TestOnlyReadingMovesThePositionAndOlderRecordsDoNotUndoOurWrites(t *testing.T) {
	tp := &topic{identity: "a"}
	zombie := own(t, tp, vfs.NewMem(), start).catchUp()
	zombie.change(put(newRun(1, nil)), put(newRun(2, nil)))
	o := own(t, tp, vfs.NewMem(), start).catchUp()
	theirs, ours := zombie.lends(1, 2), o.lends(1, 2)
	theirs[0].Attempts, theirs[1].Attempts = 1, 1

	before := o.position()
	zombie.change(put(theirs[0]))
	o.change(remove(ours[0]), remove(ours[1]))
	zombie.change(put(theirs[1]))
	if o.position() != before {
		t.Errorf("writing moved the position from %d to %d", before, o.position())
	}
	o.follow(1)
	o.lends()
	if c := o.follow(3); len(c.Backlogs) != 1 || c.Backlogs[0].Backlog.Count != 1 {
		t.Errorf("the late write brought %+v", c)
	}
	o.lends(2) // a duplicate, as on the topic
}

func TestGivingARunBackUnchangedWritesNothing(t *testing.T) {
	tp := &topic{identity: "a"}
	o := own(t, tp, vfs.NewMem(), start).catchUp()
	o.change(put(newRun(1, nil)))
	before := tp.next
	o.change(put(o.lends(1)[0]))
	if o.lends(1); tp.next != before {
		t.Errorf("wrote %d records", tp.next-before)
	}
}

func TestACopyOnDiskIsUsedOnlyIfItCanBeTrusted(t *testing.T) {
	for name, c := range map[string]struct {
		away    time.Duration
		befall  func(*topic)
		resumes bool
	}{
		"soon after":           {time.Hour, func(tp *topic) { tp.compact(true) }, true},
		"past the tombstones":  {25 * time.Hour, func(tp *topic) { tp.compact(false) }, false},
		"of another cluster":   {time.Hour, func(tp *topic) { tp.identity = "b" }, false},
		"beyond a topic's end": {time.Hour, func(tp *topic) { tp.records, tp.next = tp.records[2:3], 1; tp.records[0].Offset = 0 }, false},
	} {
		t.Run(name, func(t *testing.T) {
			tp, disk := &topic{identity: "a"}, vfs.NewMem()
			first := own(t, tp, disk, start)
			first.change(put(newRun(1, nil)), put(newRun(2, nil)))
			first.catchUp().close()
			second := own(t, tp, vfs.NewMem(), start).catchUp()
			second.change(remove(second.lends(1, 2)[0]))
			c.befall(tp)

			back := own(t, tp, disk, start.Add(c.away))
			if resumed := back.position() > 0; resumed != c.resumes || resumed == (len(back.erased) == 1) {
				t.Errorf("began at %d, and erased %v", back.position(), back.erased)
			}
			back.catchUp().lends(2)
		})
	}
}

func TestMaintainKeepsOwnedPartitionsFreshAndErasesTheOthers(t *testing.T) {
	tp, disk := &topic{identity: "a"}, vfs.NewMem()
	o := own(t, tp, disk, start)
	o.change(put(newRun(1, nil)))
	o.catchUp()
	tend := func(after time.Duration) {
		o.now = o.now.Add(after)
		must(t, o.Maintain(o.now, time.Minute))
	}
	all := func(int32) bool { return true }
	for range 10 {
		tend(5 * time.Hour)
	}
	o.Disown(all)
	tend(0)
	tend(59 * time.Second)
	if o.claim(); o.position() == 0 || o.log.Waiting() != 1 {
		t.Errorf("back within the minute, it began at %d with %d runs", o.position(), o.log.Waiting())
	}
	o.Disown(all)
	tend(time.Hour)
	tend(time.Minute)
	waiting := o.log.Waiting()
	o.close()
	if left := dump(t, disk); len(left) > 0 || waiting > 0 {
		t.Errorf("%d runs and these keys are left: %v", waiting, left)
	}
}

// These bytes are on users' topics. To change them, add a version.
func TestMirroredForm(t *testing.T) {
	tp, run, health := &topic{identity: "a"}, ordered(7), model.Health{State: model.Failing}
	o := own(t, tp, vfs.NewMem(), start).catchUp()
	o.exchange(backlog.Exchange{Changes: []backlog.Change{put(run)}, HealthUpdates: []backlog.HealthUpdate{{Endpoint: "we", Partition: onePartition, Health: health}}})
	progress := run.Progress.Append(nil)
	for i, want := range []string{
		"01 01 00 = 01",
		fmt.Sprintf("01 03 7765 00 0000000000000099 0000000000000007 %x = 01 %02x %x %x", run.Sequence, len(progress), progress, run.Delivery.Append(nil)),
		fmt.Sprintf("01 02 7765 00 = %x", health.Append(nil)),
	} {
		if got := fmt.Sprintf("%x=%x", tp.records[i].Key, tp.records[i].Value); got != strings.ReplaceAll(want, " ", "") {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	key := tp.records[1].Key
	tp.produce([]stream.Record{{Partition: onePartition, Key: key[:10], Value: []byte{1}}, {Partition: onePartition, Key: key, Value: []byte{1, 9}}})
	if o.catchUp().lends(7); o.Damaged() != 2 {
		t.Errorf("%d records count as damaged", o.Damaged())
	}
	newer := []stream.Record{{Partition: onePartition, Offset: tp.next, Key: key, Value: []byte{2, 0}}}
	if _, err := o.Apply(start, newer); !errors.Is(err, model.ErrVersion) {
		t.Errorf("a newer version gave %v", err)
	}
}

// Two nodes both believe that they own the partition, and lag by chance amounts.
func TestRivalOwnersEndWithWhatTheTopicHolds(t *testing.T) {
	for seed := range uint64(20) {
		random, tp := rand.New(rand.NewPCG(seed, 0)), &topic{identity: "a"}
		owners := []*owner{own(t, tp, vfs.NewMem(), start), own(t, tp, vfs.NewMem(), start)}
		var lent [2][]*backlog.Run
		for range 300 {
			i := random.IntN(2)
			switch o := owners[i]; random.IntN(5) {
			case 0:
				offset := random.Int64N(30)
				o.change(put(map[bool]*backlog.Run{true: ordered(offset), false: newRun(offset, nil)}[offset%2 == 0]))
			case 1:
				lent[i] = append(lent[i], o.borrow(1+random.IntN(3))...)
			case 2:
				o.follow(random.IntN(10))
			default:
				if len(lent[i]) > 0 {
					run := lent[i][0]
					run.Attempts += random.IntN(2)
					lent[i] = lent[i][1:]
					o.change([]backlog.Change{put(run), put(run), remove(run)}[random.IntN(3)])
				}
			}
		}
		for i, o := range owners {
			for _, run := range lent[i] {
				o.change(put(run))
			}
		}
		tp.compact(true)
		owners = append(owners, own(t, tp, vfs.NewMem(), start))
		var holds []string
		for _, o := range owners {
			runs := txn(t, o.catchUp().log, backlog.Exchange{Queries: []backlog.Query{{Endpoint: "we", Partition: onePartition, Expired: model.Never}}})[0].Expired
			story := fmt.Sprint(o.log.Waiting(), len(runs))
			for _, run := range runs {
				story += fmt.Sprint(" ", run.Offset, ":", run.Attempts)
			}
			holds = append(holds, story)
			o.close()
		}
		if holds[0] != holds[2] || holds[1] != holds[2] {
			t.Fatalf("seed %d: the rivals and a newcomer hold\n%s", seed, strings.Join(holds, "\n"))
		}
	}
}

func TestACopyOutlastsTheTopicsFirstIDButNotItsSecond(t *testing.T) {
	identity := func(digit string) string { return "cluster/retries/" + string(bytes.Repeat([]byte(digit), 32)) }
	tp, disk := &topic{}, vfs.NewMem()
	restart := func(digit string, wantErased int) *owner {
		tp.identity = identity(digit)
		o := own(t, tp, disk, start)
		if len(o.erased) != wantErased {
			t.Errorf("with the id %s, it erased %v", digit, o.erased)
		}
		return o.catchUp()
	}
	restart("0", 0).close()
	restart("a", 0).close()
	restart("0", 0).close() // from a broker that is yet to be upgraded
	restart("b", 1).close()

	disk = vfs.NewMem()
	running := restart("0", 0)
	running.Identify(identity("a"))
	must(t, running.Maintain(start, time.Hour))
	running.close()
	restart("b", 1)
}

// A node whose disk is full reads only for a catch-up or an echo.
func TestAnEchoIsAwaitedUntilItIsRead(t *testing.T) {
	tp := &topic{identity: "t"}
	o := own(t, tp, vfs.NewMem(), start).catchUp()
	export := backlog.Change{Op: backlog.OpExport, Run: newRun(1, nil), To: &model.Placement{Partition: onePartition, Moves: 1}}
	echo := backlog.Handoff{Endpoint: "we_a", From: onePartition, Partition: onePartition}
	for _, e := range []backlog.Exchange{{Changes: []backlog.Change{export}}, {Handoffs: []backlog.Handoff{echo}}} {
		records := o.Exports(&e)
		tp.produce(records)
		o.WroteExports(&e, records)
		if o.AwaitsEcho() != (e.Handoffs != nil) {
			t.Errorf("after %+v, AwaitsEcho is %v", e, o.AwaitsEcho())
		}
	}
	if read := o.follow(10); o.AwaitsEcho() || len(read.Handoffs) != 1 || !read.Handoffs[0].IsEcho() {
		t.Errorf("it read %+v, and AwaitsEcho is %v", read.Handoffs, o.AwaitsEcho())
	}
}
