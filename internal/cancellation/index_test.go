package cancellation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"hooklane/internal/cancellation"
	"hooklane/internal/model"
)

func pick(random *rand.Rand, of ...string) string { return of[random.IntN(len(of))] }

func randomCancellation(random *rand.Rand, now model.Millis) *model.Cancellation {
	c := &model.Cancellation{
		Tenant: pick(random, "", "a1", "a2", "b"), From: model.Millis(random.IntN(50)), To: model.Millis(random.IntN(100)),
		Created: now, Expires: now.Add(time.Duration(random.IntN(40)) * time.Hour), Erases: random.IntN(5) == 0,
	}
	if c.Tenant == "" {
		c.TenantPrefix = pick(random, "", "a")
	} else {
		c.Endpoint = pick(random, "", "", "we_1")
	}
	if random.IntN(2) == 0 {
		c.Types = []string{pick(random, "order.*", "user.new")}
	}
	for range random.IntN(3) {
		c.EventIDs = append(c.EventIDs, strconv.Itoa(random.IntN(6)))
	}
	slices.Sort(c.EventIDs)
	c.EventIDs = slices.Compact(c.EventIDs)
	return c
}

func randomSendable(random *rand.Rand) model.Sendable {
	return model.Sendable{
		Tenant: pick(random, "a1", "a2", "b"), Endpoint: pick(random, "", "we_1", "we_2"),
		EventID: strconv.Itoa(random.IntN(6)), EventType: pick(random, "order.paid", "user.new"),
		Stamp: model.Millis(random.IntN(100)), Seen: model.Millis(random.IntN(100)),
	}
}

// reference holds the latest revision of each rule.
type reference map[string]cancellation.Rule

func (ref reference) checkMatch(t *testing.T, x *cancellation.Index, s model.Sendable) {
	t.Helper()
	var covered, erased bool
	for _, r := range ref {
		if r.Undone == 0 && r.Covers(s) {
			covered, erased = true, erased || r.Erases
		}
	}
	got := x.Match(s)
	if (got != nil) != covered || got != nil && (*got != ref[got.ID] || !got.Covers(s) || got.Erases != erased) {
		t.Fatalf("%+v: got %+v, but covered is %v and erased is %v", s, got, covered, erased)
	}
}

func (ref reference) checkSince(t *testing.T, x *cancellation.Index, s model.Sendable, revision int64, made model.Millis) {
	t.Helper()
	var latest int64
	var wantIDs []string
	var wantAny bool
	for _, r := range ref {
		if r.Undone != 0 || r.Tenant != "" && r.Tenant != s.Tenant {
			continue
		}
		latest = max(latest, r.Revision)
		if r.Revision > revision && r.Created >= made && r.Concerns(s.Tenant, s.Endpoint) {
			wantIDs, wantAny = append(wantIDs, r.EventIDs...), wantAny || len(r.EventIDs) == 0
		}
	}
	if wantAny {
		wantIDs = nil
	}
	slices.Sort(wantIDs)
	ids, anyEvent := x.Since(revision, made, s.Tenant, s.Endpoint)
	if anyEvent != wantAny || !slices.Equal(ids, slices.Compact(wantIDs)) {
		t.Fatalf("since %d: got %v and %v, want %v and %v", revision, ids, anyEvent, wantIDs, wantAny)
	}
	if got := x.Latest(s.Tenant); got != latest {
		t.Fatalf("the latest of %s: got %d, want %d", s.Tenant, got, latest)
	}
}

func TestTheIndexAgreesWithCovers(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runWorkload(t, rand.New(rand.NewPCG(seed, 1))) })
	}
}

// runWorkload puts revisions in any order, undoes rules, and lets them expire.
func runWorkload(t *testing.T, random *rand.Rand) {
	const steps = 150
	var x cancellation.Index
	var highest int64
	ref, now := reference{}, model.Millis(1)
	for _, n := range random.Perm(steps) {
		r := cancellation.Rule{ID: strconv.Itoa(random.IntN(40)), Revision: int64(n + 1)}
		r.Cancellation = randomCancellation(random, now)
		if random.IntN(3) == 0 {
			r.Undone = now
		}
		x.Put(r)
		if r.Revision > ref[r.ID].Revision {
			ref[r.ID], highest = r, max(highest, r.Revision)
		}
		if random.IntN(20) == 0 {
			now = now.Add(5 * time.Hour)
			x.Expire(now)
			ref.expire(x.Len(), now)
		}
		if x.Len() != len(ref) || x.Revision() != highest {
			t.Fatalf("got %d rules up to revision %d, want %d up to %d", x.Len(), x.Revision(), len(ref), highest)
		}
		for range 5 {
			s := randomSendable(random)
			ref.checkMatch(t, &x, s)
			ref.checkSince(t, &x, s, random.Int64N(steps), model.Millis(random.Int64N(int64(now))))
		}
	}
}

// expire lets the index keep its expired rules while none is over an hour late.
func (ref reference) expire(kept int, now model.Millis) {
	due := kept < len(ref)
	for _, r := range ref {
		due = due || r.Expires < now.Add(-time.Hour)
	}
	for id, r := range ref {
		if due && r.Expires < now {
			delete(ref, id)
		}
	}
}

func erasure(n int, revision int64, undone model.Millis) cancellation.Rule {
	id := strconv.Itoa(n)
	return cancellation.Rule{ID: id, Revision: revision, Cancellation: &model.Cancellation{
		Tenant: "acme", EventIDs: []string{id}, To: model.Never, Erases: true, Undone: undone, Expires: model.Never,
	}}
}

// Deleting a tenant undoes each of its erasures, while the scheduler waits for the index.
func TestUndoingARuleDoesNotTouchTheOthers(t *testing.T) {
	const rules = 2000
	var x cancellation.Index
	for n := range rules {
		x.Put(erasure(n, int64(n+1), 0))
	}
	n := 0
	allocations := testing.AllocsPerRun(20, func() {
		n++
		x.Put(erasure(n, int64(rules+n), 1))
	})
	if allocations > 10 {
		t.Errorf("got %v allocations for each rule", allocations)
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	var x cancellation.Index
	x.Put(erasure(1, 1, 0))
	x.Put(cancellation.Rule{ID: "all", Revision: 2, Cancellation: &model.Cancellation{To: 9, Types: []string{"order.*"}}})
	s := model.Sendable{Tenant: "acme", EventID: "1", EventType: "order.paid"}
	if allocations := testing.AllocsPerRun(20, func() { x.Match(s) }); allocations > 0 {
		t.Errorf("got %v allocations", allocations)
	}
}
