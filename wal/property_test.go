package wal_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
	"hooklane/wal"
)

// partitions places the endpoints of a workload. One name begins with another.
func partitions() map[string]int32 { return map[string]int32{"we_a": 0, "we_ab": 0, "we_c": 3} }

// workload makes random exchanges that a scheduler could make, and checks the
// log's answers against a reference.
type workload struct {
	*testing.T
	rand   *rand.Rand
	now    model.Millis
	offset int64

	want    map[string]*reference
	notes   map[string]backlog.HealthUpdate
	lent    []*backlog.Run
	expired []*backlog.Run // lent too; they must be removed, in order
	matched int            // runs that were found by their events

	unkeyed map[string]bool // endpoints whose event keys are gone until their next match
}

func newWorkload(t *testing.T, seed uint64) *workload {
	w := &workload{
		T: t, rand: rand.New(rand.NewPCG(seed, 0)), now: 1000,
		want: map[string]*reference{}, notes: map[string]backlog.HealthUpdate{}, unkeyed: map[string]bool{},
	}
	for endpoint := range partitions() {
		w.want[endpoint] = new(reference)
	}
	return w
}

func (w *workload) soon(within int) model.Millis { return w.now + model.Millis(w.rand.IntN(within)) }

func (w *workload) next() *backlog.Exchange {
	w.now = w.soon(8)
	var x backlog.Exchange
	for _, run := range w.expired {
		x.Changes = append(x.Changes, remove(run))
	}
	lent := w.lent
	w.lent, w.expired = nil, nil
	for _, run := range lent {
		switch w.rand.IntN(4) {
		case 0:
			w.lent = append(w.lent, run)
		case 1:
			x.Changes = append(x.Changes, remove(run))
		case 2:
			run.Attempts, run.Step, run.Due, run.NotBefore = run.Attempts+1, run.Step+1, w.soon(40), w.soon(40)-20
			if w.rand.IntN(3) == 0 {
				run.Generation, run.Body = run.Generation+1, fmt.Append(nil, "body of ", w.now)
			}
			fallthrough
		default:
			x.Changes = append(x.Changes, put(run))
		}
	}
	for _, endpoint := range []string{"we_a", "we_ab", "we_c"} {
		for range w.rand.IntN(3) {
			x.Changes = append(x.Changes, w.add(endpoint))
		}
		if w.rand.IntN(8) == 0 {
			health := model.Health{LearnedCap: w.rand.IntN(3)} // at times the zero Health
			x.HealthUpdates = append(x.HealthUpdates, backlog.HealthUpdate{Endpoint: endpoint, Partition: partitions()[endpoint], Health: health})
		}
		if w.rand.IntN(2) == 0 {
			q := backlog.Query{Endpoint: endpoint, Partition: partitions()[endpoint], Now: w.now, Expired: w.now, Due: w.rand.IntN(4), Probe: backlog.End(w.rand.IntN(3))}
			q.Unmatched = w.rand.IntN(3)
			if !w.unkeyed[endpoint] {
				q.ProbeEvent = w.recentEvent()
			}
			if w.rand.IntN(30) == 0 {
				q.Expired = model.Never
			}
			x.Queries = append(x.Queries, q)
		}
	}
	return &x
}

func (w *workload) add(endpoint string) backlog.Change {
	w.offset += 1 + w.rand.Int64N(3)
	run := newRun(w.offset, fmt.Append(nil, "body ", w.offset))
	run.Endpoint, run.Partition = endpoint, partitions()[endpoint]
	run.Due, run.Deadline = w.soon(20)-10, w.soon(150)
	run.Made = run.Deadline - 150
	run.EventID = eventAt(w.offset)
	switch n := w.rand.IntN(7); {
	case n < 3:
		run.Sequence = model.SequenceOf(fmt.Sprint(n))
	case n == 3:
		run.EventID, run.Due = w.recentEvent(), model.DueUnmatched
	}
	return put(run)
}

// eventAt gives neighbours the same id, and some ids begin with others.
func eventAt(offset int64) string { return fmt.Sprint(offset / 6) }

func (w *workload) recentEvent() string { return eventAt(w.offset - w.rand.Int64N(60)) }

// step makes one exchange with both the log and the reference.
func (w *workload) step(log *wal.Store) {
	x := w.next()
	got := map[string]backlog.Reply{}
	for _, a := range txn(w.T, log, *x) {
		got[a.Endpoint] = a
	}
	touched := map[string]backlog.Query{}
	for _, c := range x.Changes {
		w.want[c.Run.Endpoint].change(c)
		touched[c.Run.Endpoint] = backlog.Query{Now: w.now}
	}
	for _, n := range x.HealthUpdates {
		if w.notes[n.Endpoint] = n; n.Health == (model.Health{}) {
			delete(w.notes, n.Endpoint)
		}
	}
	for _, q := range x.Queries {
		touched[q.Endpoint] = q
	}
	if len(got) != len(touched) {
		w.Fatalf("%d answers for %d endpoints", len(got), len(touched))
	}
	for _, endpoint := range []string{"we_a", "we_ab", "we_c"} {
		if q, ok := touched[endpoint]; ok {
			w.check(*w.want[endpoint], q, got[endpoint])
		}
	}
}

func (w *workload) check(ref reference, q backlog.Query, a backlog.Reply) {
	w.checkMatches(ref.matches(q), a.Matches)
	probe, due, expired := ref.probe(q), ref.due(q), ref.expired(q)
	if !reflect.DeepEqual([][]*backlog.Run{{a.Probe}, a.Due, a.Expired}, [][]*backlog.Run{{probe}, due, expired}) {
		w.Fatalf("%+v lent probe, due and expired\n%v %v %v, want\n%v %v %v", q,
			offsets(a.Probe), offsets(a.Due...), offsets(a.Expired...), offsets(probe), offsets(due...), offsets(expired...))
	}
	w.lent, w.expired = append(w.lent, due...), append(w.expired, expired...)
	if probe != nil {
		w.lent = append(w.lent, probe)
	}
	w.checkBacklog(ref, a.Backlog)
	if len(due) < q.Due && a.Backlog.NextDue <= q.Now || a.Backlog.NextDeadline < q.Expired {
		w.Fatalf("after %+v, %+v would have the lane ask again in vain", q, a.Backlog)
	}
}

func (w *workload) checkMatches(want, got []backlog.Match) {
	for i := range got {
		got[i].Followed = false
	}
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("matched\n%+v, want\n%+v", got, want)
	}
	for _, m := range want {
		w.lent = slices.Concat(w.lent, m.Resends, m.Waiting)
		w.matched += len(m.Waiting)
		delete(w.unkeyed, m.Resends[0].Endpoint)
	}
}

func (w *workload) checkBacklog(ref reference, b backlog.Summary) {
	if b.Count != len(ref) {
		w.Fatalf("%+v, want a count of %d", b, len(ref))
	}
	if !b.Unmatched && slices.ContainsFunc(ref, func(e *entry) bool { return e.run.Unmatched() && !e.lent }) {
		w.Fatalf("%+v hides an unmatched run", b)
	}
	for _, e := range ref.free() {
		if e.run.Deadline < b.NextDeadline || e.run.Deadline >= w.now && e.run.Due < b.NextDue {
			w.Fatalf("%+v hides %+v", b, e.run)
		}
	}
}

// reopen closes the log, which ends all loans, and checks what it holds.
func (w *workload) reopen(log *wal.Store, fs vfs.FS) *wal.Store {
	must(w.T, log.Close())
	if w.rand.IntN(2) == 0 {
		stripEventKeys(w.T, fs)
		for endpoint := range w.want {
			w.unkeyed[endpoint] = true
		}
	}
	log, contents, err := wal.OpenStore(dir, wal.Options{FS: fs})
	must(w.T, err)
	w.lent, w.expired = nil, nil
	backlogs, total := map[string]backlog.Summary{}, 0
	for _, a := range contents.Backlogs {
		if backlogs[a.Endpoint] = a.Backlog; a.Partition != partitions()[a.Endpoint] {
			w.Fatalf("%s is in partition %d", a.Endpoint, a.Partition)
		}
	}
	for endpoint, ref := range w.want {
		for _, e := range *ref {
			e.lent = false
		}
		w.checkBacklog(*ref, backlogs[endpoint])
		total += len(*ref)
	}
	if notes := byEndpoint(contents.Health); !maps.Equal(notes, w.notes) || log.Waiting() != int64(total) {
		w.Fatalf("reopened with %d runs and %v, want %d and %v", log.Waiting(), notes, total, w.notes)
	}
	return log
}

func byEndpoint(notes []backlog.HealthUpdate) map[string]backlog.HealthUpdate {
	m := map[string]backlog.HealthUpdate{}
	for _, n := range notes {
		m[n.Endpoint] = n
	}
	return m
}

func TestTheLogAgreesWithAPlainReference(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, fs := newWorkload(t, seed), vfs.NewMem()
			log, _, err := wal.OpenStore(dir, wal.Options{FS: fs})
			must(t, err)
			defer func() { must(t, log.Close()) }()
			for step := range 300 {
				if w.step(log); w.rand.IntN(60) == 0 {
					log = w.reopen(log, fs)
				}
				if step%3 == 0 {
					w.checkOldest(log)
				}
			}
			if w.matched == 0 {
				t.Error("no resend met a run")
			}
		})
	}
}
