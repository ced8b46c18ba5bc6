// Package cancellation finds the cancellation that covers an event or a delivery.
//
// Nodes fill an Index from the config topic, and the API from the database, so the two cannot disagree.
// Most cancellations stand for one erased payload. They are found by the event's id, so their number costs nothing.
package cancellation

import (
	"maps"
	"slices"
	"sync"

	"hooklane/internal/model"
)

// Rule is one revision of a cancellation. It never changes.
type Rule struct {
	ID       string
	Revision int64
	*model.Cancellation
}

// manyTenants is the key of the rules that name no one tenant.
const manyTenants = ""

// Index holds the cancellations that are in force. It is safe for concurrent use, and its zero value is empty.
type Index struct {
	mu       sync.RWMutex
	byID     map[string]*Rule   // with those that were undone, so that a late revision cannot bring one back
	byTenant map[string][]*Rule // all that are in force
	general  map[string][]*Rule // of those, the ones that name no event; also by tenant
	byEvent  map[string][]*Rule // the others
	latest   map[string]int64   // the highest revision in each list of byTenant

	revision int64
	expires  model.Millis // no rule does so earlier
}

// Put adds a rule, unless the index has a later revision of it.
func (x *Index) Put(r Rule) {
	x.mu.Lock()
	defer x.mu.Unlock()
	old := x.byID[r.ID]
	switch {
	case x.byID == nil:
		x.byID = map[string]*Rule{}
		x.rebuild()
	case old != nil && old.Revision >= r.Revision:
		return
	}
	x.byID[r.ID], x.revision = &r, max(x.revision, r.Revision)
	if old == nil {
		x.add(&r)
	} else {
		x.rebuild()
	}
}

func (x *Index) add(r *Rule) {
	x.expires = min(x.expires, r.Expires)
	if r.Undone != 0 {
		return
	}
	x.byTenant[r.Tenant] = append(x.byTenant[r.Tenant], r)
	x.latest[r.Tenant] = max(x.latest[r.Tenant], r.Revision)
	if len(r.EventIDs) == 0 {
		x.general[r.Tenant] = append(x.general[r.Tenant], r)
	}
	for _, id := range r.EventIDs {
		x.byEvent[id] = append(x.byEvent[id], r)
	}
}

// rebuild makes the lists anew from byID. Rules seldom leave, so that is simpler than taking one out of each.
func (x *Index) rebuild() {
	x.byTenant, x.general, x.byEvent = map[string][]*Rule{}, map[string][]*Rule{}, map[string][]*Rule{}
	x.latest, x.expires = map[string]int64{}, model.Never
	for _, r := range x.byID {
		x.add(r)
	}
}

// expirySlack lets rules that expire one after another leave together.
const expirySlack = 60 * 60 * 1000

// Expire drops the rules whose time is over.
func (x *Index) Expire(now model.Millis) {
	x.mu.RLock()
	due := len(x.byID) > 0 && now-expirySlack > x.expires
	x.mu.RUnlock()
	if !due {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	maps.DeleteFunc(x.byID, func(_ string, r *Rule) bool { return r.Expires < now })
	x.rebuild()
}

// Revision returns the highest revision that was ever put.
func (x *Index) Revision() int64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.revision
}

// Len returns how many rules the index holds.
func (x *Index) Len() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.byID)
}

// Match returns a rule that covers something, or nil. If an erasure does, it is that.
func (x *Index) Match(s model.Sendable) (found *Rule) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, rules := range [...][]*Rule{x.byEvent[s.EventID], x.general[s.Tenant], x.general[manyTenants]} {
		for _, r := range rules {
			if (found == nil || r.Erases) && r.Covers(s) {
				found = r
			}
		}
	}
	return found
}

// Latest returns the highest revision of the rules that may concern a tenant, or zero if there are none.
func (x *Index) Latest(tenant string) int64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return max(x.latest[tenant], x.latest[manyTenants])
}

// Since tells what to look for among an endpoint's deliveries, for the rules after a revision that were
// made after a time. anyEvent is set if one of those names no events. Otherwise eventIDs lists all that they name.
func (x *Index) Since(revision int64, made model.Millis, tenant, endpoint string) (eventIDs []string, anyEvent bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, rules := range [...][]*Rule{x.byTenant[tenant], x.byTenant[manyTenants]} {
		for _, r := range rules {
			switch {
			case r.Revision <= revision, r.Created < made, !r.Concerns(tenant, endpoint):
			case len(r.EventIDs) == 0:
				return nil, true
			default:
				eventIDs = append(eventIDs, r.EventIDs...)
			}
		}
	}
	slices.Sort(eventIDs)
	return slices.Compact(eventIDs), false
}
