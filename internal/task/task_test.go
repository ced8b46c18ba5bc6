package task

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFailureStopsTheLayersInReverse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stopped []string
		slow := func(name string, takes time.Duration, err error) Func {
			return func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(takes)
				stopped = append(stopped, name)
				return err
			}
		}
		cause := errors.New("the cause")
		err := RunInLayers(t.Context(),
			[]Func{slow("inner", time.Second, errors.New("a consequence"))},
			[]Func{slow("outer", time.Minute, context.Canceled), func(context.Context) error { return cause }},
		)
		if !errors.Is(err, cause) || !slices.Equal(stopped, []string{"outer", "inner"}) {
			t.Errorf("stopped %v, and returned %v", stopped, err)
		}
	})
}
