package kafka

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func old(region string) memberInfo   { return memberInfo{Region: region, Age: time.Hour} }
func young(region string) memberInfo { return memberInfo{Region: region, Age: time.Second} }

func TestAssignment(t *testing.T) {
	homes := []string{"eu", "eu", "us", "us"}
	for name, c := range map[string]struct {
		members      []memberInfo
		owners, want []int
		waiting      int
	}{
		"each goes home":                 {[]memberInfo{young("us"), young("eu")}, []int{-1, -1, -1, -1}, []int{1, 1, 0, 0}, 0},
		"another region takes over":      {[]memberInfo{old("eu"), old("eu")}, []int{0, 1, -1, -1}, []int{0, 1, 0, 1}, 0},
		"a region's last node takes all": {[]memberInfo{old("eu"), old("eu"), old("us")}, []int{0, 1, 2, -1}, []int{0, 1, 2, 2}, 0},
		"a newcomer must wait":           {[]memberInfo{old("eu"), young("us")}, []int{0, 0, 0, 0}, []int{0, 0, 0, 0}, 2},
		"they return a few at a time":    {[]memberInfo{old("eu"), old("us")}, []int{0, 0, 0, 0}, []int{0, 0, 1, 0}, 1},
		"a node of no region gets none":  {[]memberInfo{old("eu"), old("us"), old("")}, []int{0, 0, 1, 1}, []int{0, 0, 1, 1}, 0},
	} {
		a := assignment{members: c.members, homes: homes, owners: c.owners, returnAfter: time.Minute, returns: 1}
		if _, waiting := a.assign(); !slices.Equal(a.owners, c.want) || waiting != c.waiting {
			t.Errorf("%s: got %v with %d waiting, want %v with %d", name, a.owners, waiting, c.want, c.waiting)
		}
	}
}

func TestAnAssignmentSettlesAtHomeAndStays(t *testing.T) {
	regions := []string{"", "eu", "us", "asia"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		a := assignment{returnAfter: time.Minute, returns: 2}
		for range 1 + random.IntN(7) {
			a.members = append(a.members, old(regions[random.IntN(len(regions))]))
		}
		for range 1 + random.IntN(40) {
			a.homes = append(a.homes, regions[random.IntN(1+int(seed)%len(regions))])
			a.owners = append(a.owners, random.IntN(len(a.members)+1)-1)
		}
		for round, waiting := 0, 1; waiting > 0; round++ {
			if _, waiting = a.assign(); round > len(a.owners) {
				t.Fatalf("seed %d: %d never return", seed, waiting)
			}
		}
		for p, owner := range a.owners {
			best := a.leastBusy(a.atHomeOf(p))
			if best == noOwner {
				best = a.leastBusy(func(int) bool { return true })
			} else if !a.atHomeOf(p)(owner) {
				t.Fatalf("seed %d: partition %d is away", seed, p)
			}
			if a.counts[owner] > a.counts[best]+1 {
				t.Fatalf("seed %d: partition %d is on a member with %d, and another has %d", seed, p, a.counts[owner], a.counts[best])
			}
		}
		settled := slices.Clone(a.owners)
		if a.assign(); !slices.Equal(a.owners, settled) {
			t.Fatalf("seed %d: %v became %v", seed, settled, a.owners)
		}
	}
}
