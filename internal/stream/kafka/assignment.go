package kafka

import (
	"slices"
	"time"
)

const noOwner = -1

// assignment decides which member of a group has each partition. Its rules, in the order of their weight:
//
//  1. A partition that has no owner goes to a member in its home region, or to any member if the region has none.
//  2. A partition that is away from home goes back only to a member that has stayed in the group for a while,
//     and only a few go at a time. So a region that comes and goes takes nothing with it.
//  3. The members that may have a partition have equal counts, as far as the first two rules allow.
//  4. A partition stays where it is.
type assignment struct {
	members     []memberInfo
	homes       []string // by partition; it may be shorter or longer than owners
	owners      []int    // by partition: the index of a member, or noOwner
	returnAfter time.Duration
	returns     int // how many partitions may go back

	counts []int // by member
}

// assign changes owners. It returns how many partitions it has sent home, and how many it has left away from a home
// that has members.
func (a *assignment) assign() (returned, waiting int) {
	a.counts = make([]int, len(a.members))
	for _, owner := range a.owners {
		if owner != noOwner {
			a.counts[owner]++
		}
	}
	var bound, free []int // the partitions whose homes have members, and the others
	for p, owner := range a.owners {
		home := a.leastBusy(a.atHomeOf(p))
		switch {
		case home == noOwner:
			free = append(free, p)
			continue
		case owner == noOwner:
			a.give(p, home)
		case !a.atHomeOf(p)(owner):
			steady := a.leastBusy(func(m int) bool { return a.atHomeOf(p)(m) && a.isSteady(m, owner) })
			if steady == noOwner || returned == a.returns {
				waiting++
				continue
			}
			a.give(p, steady)
			returned++
		}
		bound = append(bound, p)
	}
	anyMember := func(int) func(int) bool { return func(int) bool { return true } }
	for _, p := range free {
		if a.owners[p] == noOwner {
			a.give(p, a.leastBusy(anyMember(p)))
		}
	}
	for a.level(free, anyMember) || a.level(bound, a.atHomeOf) {
		continue
	}
	return returned, waiting
}

// atHomeOf returns a test of members.
func (a *assignment) atHomeOf(p int) func(member int) bool {
	return func(m int) bool { return p < len(a.homes) && a.homes[p] != "" && a.members[m].Region == a.homes[p] }
}

// isSteady asks less of a member while the owner is new too, so that a cluster that starts settles quickly.
func (a *assignment) isSteady(member, owner int) bool {
	return a.members[member].Age >= min(a.returnAfter, a.members[owner].Age/2)
}

// leastBusy returns noOwner if no member passes the test.
func (a *assignment) leastBusy(test func(member int) bool) int {
	best := noOwner
	for m := range a.members {
		if test(m) && (best == noOwner || a.counts[m] < a.counts[best]) {
			best = m
		}
	}
	return best
}

func (a *assignment) give(p, member int) {
	if owner := a.owners[p]; owner != noOwner {
		a.counts[owner]--
	}
	a.owners[p] = member
	a.counts[member]++
}

// level moves partitions from the busiest members to those that have at least two fewer. It reports whether it has
// moved any.
func (a *assignment) level(partitions []int, eligible func(p int) func(member int) bool) (moved bool) {
	for most := slices.Max(a.counts); most > 1 && !moved; most-- {
		for _, p := range partitions {
			if a.counts[a.owners[p]] != most {
				continue
			}
			if to := a.leastBusy(eligible(p)); a.counts[to] < most-1 {
				a.give(p, to)
				moved = true
			}
		}
	}
	return moved
}
