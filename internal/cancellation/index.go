// Package cancellation finds the cancellation that covers an event or a delivery.
//
// Nodes fill an Index from the config topic, and the API from the database, so the two cannot disagree.
// Most cancellations stand for one erased payload. They are found by the event's id, so their number costs nothing.
package cancellation

import (
	"slices"
	"sort"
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

// lists holds rules under keys, each list in the order of their revisions. None is empty.
type lists map[string][]*Rule

// after returns where the rules after a revision begin in a list.
func after(rules []*Rule, revision int64) int {
	return sort.Search(len(rules), func(i int) bool { return rules[i].Revision > revision })
}

func (l lists) insert(key string, r *Rule) {
	l[key] = slices.Insert(l[key], after(l[key], r.Revision), r)
}

func (l lists) remove(key string, r *Rule) {
	rules := l[key]
	at := after(rules, r.Revision-1)
	at += slices.Index(rules[at:], r)
	l.set(key, slices.Delete(rules, at, at+1))
}

func (l lists) set(key string, rules []*Rule) {
	if len(rules) == 0 {
		delete(l, key)
	} else {
		l[key] = rules
	}
}

func (l lists) latest(key string) int64 {
	if rules := l[key]; len(rules) > 0 {
		return rules[len(rules)-1].Revision
	}
	return 0
}

// Index holds the cancellations that are in force. It is safe for concurrent use, and its zero value is empty.
type Index struct {
	mu       sync.RWMutex
	byID     map[string]*Rule // with those that were undone, so that a late revision cannot bring one back
	byTenant lists            // all that are in force
	general  lists            // of those, the ones that name no event; also by tenant
	byEvent  lists            // the others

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
		x.byID, x.expires = map[string]*Rule{}, model.Never
		x.byTenant, x.general, x.byEvent = lists{}, lists{}, lists{}
	case old == nil:
	case old.Revision >= r.Revision:
		return
	default:
		x.inEachList(old, lists.remove)
	}
	x.byID[r.ID], x.revision, x.expires = &r, max(x.revision, r.Revision), min(x.expires, r.Expires)
	x.inEachList(&r, lists.insert)
}

// inEachList calls do for each list that a rule belongs in.
func (x *Index) inEachList(r *Rule, do func(l lists, key string, r *Rule)) {
	if r.Undone != 0 {
		return
	}
	do(x.byTenant, r.Tenant, r)
	if len(r.EventIDs) == 0 {
		do(x.general, r.Tenant, r)
	}
	for _, id := range r.EventIDs {
		do(x.byEvent, id, r)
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
	expired := func(r *Rule) bool { return r.Expires < now }
	for _, l := range [...]lists{x.byTenant, x.general, x.byEvent} {
		for key, rules := range l {
			l.set(key, slices.DeleteFunc(rules, expired))
		}
	}
	x.expires = model.Never
	for id, r := range x.byID {
		if expired(r) {
			delete(x.byID, id)
		} else {
			x.expires = min(x.expires, r.Expires)
		}
	}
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
	return max(x.byTenant.latest(tenant), x.byTenant.latest(manyTenants))
}

// Since tells what to look for among an endpoint's deliveries, for the rules after a revision that were
// made after a time. anyEvent is set if one of those names no events. Otherwise eventIDs lists all that they name.
func (x *Index) Since(revision int64, made model.Millis, tenant, endpoint string) (eventIDs []string, anyEvent bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, rules := range [...][]*Rule{x.byTenant[tenant], x.byTenant[manyTenants]} {
		for _, r := range rules[after(rules, revision):] {
			switch {
			case r.Created < made, !r.Concerns(tenant, endpoint):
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
