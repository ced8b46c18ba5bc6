// Package hedge tries interchangeable alternatives, such as a name's addresses, so that a slow one costs little time.
package hedge

import (
	"context"
	"time"
)

// First calls try with each index below n, starting at start and wrapping around. The next try begins as soon as a
// try fails or has run for headStart, and the slow try goes on beside it. The first success cancels the other tries,
// and First waits for them. It passes a later success to discard.
//
// If no try succeeds, index is -1, and errs has at least one error.
func First[T any](
	ctx context.Context, n, start int, headStart time.Duration, try func(context.Context, int) (T, error), discard func(T),
) (winner T, index int, errs []error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		value T
		index int
		err   error
	}
	outcomes, index := make(chan outcome), -1
	for begun, ended := 0, 0; ; {
		var slow <-chan time.Time
		if begun == 0 || begun < n && ctx.Err() == nil {
			go func(i int) {
				value, err := try(ctx, i)
				outcomes <- outcome{value, i, err}
			}((start + begun) % n)
			begun++
			slow = time.After(headStart)
		}
		if ended == begun {
			return winner, index, errs
		}
		select {
		case <-slow:
		case out := <-outcomes:
			ended++
			switch {
			case out.err != nil:
				errs = append(errs, out.err)
			case index < 0:
				winner, index = out.value, out.index
				cancel()
			default:
				discard(out.value)
			}
		}
	}
}
