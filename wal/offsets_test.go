package wal

import (
	"math/rand/v2"
	"testing"
)

func TestTheOffsetFilterNeverDeniesAnOffsetThatItWasGiven(t *testing.T) {
	for seed := range uint64(200) {
		random, f, added := rand.New(rand.NewPCG(seed, 0)), offsetFilter{}, []int64{}
		for range 30 {
			added = append(added, random.Int64N(100))
			f.add(added[len(added)-1])
			for _, offset := range added {
				if !f.mayHave(offset) {
					t.Fatalf("after %v, %d is denied", added, offset)
				}
			}
		}
	}
}

func TestTheOffsetFilterFollowsACatchUpBesideFreshRuns(t *testing.T) {
	var f offsetFilter
	for i := int64(1); i < 1000; i++ {
		for _, offset := range []int64{3 * i, 1_000_000 + i} {
			if f.mayHave(offset) {
				t.Fatalf("offset %d would be looked up", offset)
			}
			f.add(offset)
		}
	}
}
