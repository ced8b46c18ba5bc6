package registry

import (
	"context"
	"testing"
	"time"

	"hooklane/internal/model"
)

func TestASignOutIsKeptUntilItsSignInHasExpired(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		for range 2 {
			must(t, r.store.SignOuts.SignOut(t.Context(), map[string]model.Millis{"live": now().Add(time.Minute), "old": now().Add(-2 * time.Hour)}))
		}
		for id, want := range map[string]bool{"live": true, "old": false, "other": false} {
			if got, err := r.store.SignOuts.SignedOut(t.Context(), id); got != want || err != nil {
				t.Errorf("%s: got %t, %v", id, got, err)
			}
		}
	})
}

// A visitor can send the same cookie any number of times, and no rate limit applies.
func TestARepeatedSignOutTakesNoTurnFromChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		ended := map[string]model.Millis{"link": now().Add(time.Minute)}
		must(t, r.store.SignOuts.SignOut(t.Context(), ended))
		must(t, r.change(t.Context(), func(ctx context.Context, _ *transaction) error { // it holds the lock meanwhile
			return r.store.SignOuts.SignOut(ctx, ended)
		}))
	})
}
