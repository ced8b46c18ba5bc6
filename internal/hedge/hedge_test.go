package hedge

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestAFailureStartsTheNextTryAtOnce(t *testing.T) {
	fail := func(_ context.Context, i int) (int, error) { return 0, fmt.Errorf("%d", i) }
	if _, index, errs := First(t.Context(), 3, 1, time.Hour, fail, nil); index != -1 || fmt.Sprint(errs) != "[1 2 0]" {
		t.Errorf("got %d, %v", index, errs)
	}
}

func TestASlowTryIsOvertakenAndItsSuccessDiscarded(t *testing.T) {
	var discarded []string
	winner, index, errs := First(t.Context(), 2, 0, time.Millisecond, func(ctx context.Context, i int) (string, error) {
		if i == 0 {
			<-ctx.Done()
			return "slow", nil
		}
		return "fast", nil
	}, func(late string) { discarded = append(discarded, late) })
	if winner != "fast" || index != 1 || errs != nil || !slices.Equal(discarded, []string{"slow"}) {
		t.Errorf("got %s, %d, %v, and discarded %v", winner, index, errs, discarded)
	}
}

func TestOnlyOneTryBeginsOnceTheContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	try := func(ctx context.Context, _ int) (int, error) { return 0, ctx.Err() }
	if _, _, errs := First(ctx, 3, 0, time.Hour, try, nil); len(errs) != 1 {
		t.Errorf("got %v", errs)
	}
}
