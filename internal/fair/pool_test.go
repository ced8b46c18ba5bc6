package fair_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hooklane/internal/fair"
)

func TestGreedyPartiesGetEqualPartsAndLeaveSome(t *testing.T) {
	for parties, want := range map[int]int{1: 800, 2: 444, 10: 97} {
		pool, held := fair.NewPool(1000), make([]int, parties)
		for range 1000 {
			for p := range held {
				if pool.TryTake(strconv.Itoa(p), 1) {
					held[p]++
				}
			}
		}
		for _, n := range held {
			if n < want-1 || n > want+1 {
				t.Errorf("%d parties hold %v, want about %d each", parties, held, want)
				break
			}
		}
		for range 10 {
			if !pool.TryTake("newcomer", 1) {
				t.Fatalf("%d parties have shut a newcomer out", parties)
			}
		}
	}
}

func TestWaitingPartiesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := fair.NewPool(1)
		pool.Force("first", 1)
		var order strings.Builder
		var calls sync.WaitGroup
		for _, party := range "aaaabbc" {
			calls.Go(func() {
				if err := pool.Take(t.Context(), string(party), 1); err != nil {
					t.Error(err)
				}
				order.WriteRune(party)
				pool.Release(string(party), 1)
			})
			synctest.Wait()
		}
		pool.Release("first", 1)
		calls.Wait()
		if order.String() != "abcabaa" {
			t.Errorf("served %s", order.String())
		}
	})
}

func TestOnlyAPartyThatHoldsMuchIsOverItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := fair.NewPool(100)
		pool.Force("large", 99)
		pool.Force("small", 1)
		for party, over := range map[string]bool{"large": true, "small": false, "new": false} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			err := pool.Take(ctx, party, 1)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, fair.ErrOverShare) != over {
				t.Errorf("%s got %v", party, err)
			}
		}
	})
}

func TestNothingLeaksAndAtMostOneRequestOverdraws(t *testing.T) {
	const size, largest = 100, 150
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			pool := fair.NewPool(size)
			var calls sync.WaitGroup
			for call := range uint64(200) {
				random := rand.New(rand.NewPCG(seed, call))
				millis := func(n int) time.Duration { return time.Duration(random.IntN(n)) * time.Millisecond }
				calls.Go(func() {
					party, n := strconv.Itoa(random.IntN(5)), 1+random.Int64N(1+random.Int64N(largest))
					time.Sleep(millis(500))
					ctx, cancel := context.WithTimeout(t.Context(), millis(200))
					defer cancel()
					if pool.Take(ctx, party, n) != nil {
						return
					}
					if used := pool.Used(); used >= size+largest {
						t.Errorf("seed %d: %d are in use", seed, used)
					}
					time.Sleep(millis(20))
					pool.Release(party, n)
				})
			}
			calls.Wait()
			if pool.Used() != 0 || pool.Waiting() != 0 {
				t.Errorf("seed %d: %d in use and %d waiting at the end", seed, pool.Used(), pool.Waiting())
			}
		})
	}
}
