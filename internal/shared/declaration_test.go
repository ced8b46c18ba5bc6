package shared

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// TestDeclarationsSettleOnTheNodesThatRun starts and stops nodes at random.
func TestDeclarationsSettleOnTheNodesThatRun(t *testing.T) {
	for seed := range uint64(50) {
		random, all, now := rand.New(rand.NewPCG(seed, 0)), declarations{}, time.Now()
		var running []Settings
		writes := 0
		write := func(d declaration) {
			d.key, d.seen = d.Settings.key(), now
			all[d.key] = d
			writes++
		}
		counts := func(s Settings) bool {
			return slices.ContainsFunc(all.current("node"), func(d declaration) bool { return d.key == s.key() })
		}
		pass := func(d time.Duration) {
			for end := now.Add(d); now.Before(end); now = now.Add(defaultRound / 5) {
				for _, s := range running {
					if d, due := all.renewal(s, now, defaultRound); due {
						write(d)
					}
					if i := slices.IndexFunc(running, func(s Settings) bool { return !counts(s) }); i >= 0 {
						t.Fatalf("seed %d: the settings of a running node have lapsed: %+v", seed, all)
					}
				}
			}
		}
		for range 8 {
			s := Settings{Node: &Node{MaxConcurrency: random.IntN(3)}}
			running = append(running[random.IntN(len(running)+1):], s)
			if write(all.atStart(s)); all.current("node")[0].key != s.key() {
				t.Fatalf("seed %d: the last start does not win: %+v", seed, all)
			}
			pass(time.Duration(random.IntN(8)) * defaultRound)
		}
		running = running[:1] // often not the last to start
		pass((2*expiryRounds + 2) * defaultRound)
		writes = 0
		if pass(3 * defaultRound); len(all.current("node")) != 1 || writes != 0 {
			t.Fatalf("seed %d: %d writes with one node left: %+v", seed, writes, all)
		}
	}
}
