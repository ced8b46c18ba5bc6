package task

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestLingerOutlivesItsParentByTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		lingering, done := Linger(ctx, time.Minute)
		defer done()
		start := time.Now()
		<-lingering.Done()
		if got := time.Since(start); got != time.Hour+time.Minute {
			t.Errorf("it ended after %v", got)
		}
	})
}

func TestEveryWaitsForTheCallInHandWhenStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finished := 0
		stop := Every(t.Context(), time.Second, func(ctx context.Context) {
			if finished == 2 {
				<-ctx.Done()
				time.Sleep(time.Millisecond)
			}
			finished++
		})
		time.Sleep(3500 * time.Millisecond)
		stop()
		if finished != 3 {
			t.Errorf("%d calls had finished, want 3", finished)
		}
	})
}
