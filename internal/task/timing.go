package task

import (
	"context"
	"sync"
	"time"
)

// Linger returns a context that ends a grace period after ctx does, or when
// done is called. A consumer that is told to stop uses it to settle and commit
// what it has in hand.
func Linger(ctx context.Context, grace time.Duration) (lingering context.Context, done func()) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return lingering, func() {
		stop()
		cancel()
	}
}

// Background runs do in a goroutine. Calling stop ends do's context, and waits for it to return.
func Background(ctx context.Context, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { do(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// Every calls do at each interval, as a consumer commits, until it is stopped as with Background.
func Every(ctx context.Context, interval time.Duration, do func(context.Context)) (stop func()) {
	return Background(ctx, func(ctx context.Context) {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				do(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
}

// Sleep waits for d. If ctx ends first, it returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
