// Package task runs the long-lived parts of a process together, paces them, and stops them in order.
package task

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// A Func runs until its context ends.
type Func func(context.Context) error

// RunInLayers runs every task until ctx ends or one of them returns. It then
// stops the layers from the last to the first, each once the one after it has
// finished, and returns the first error that was not the stopping itself.
func RunInLayers(ctx context.Context, layers ...[]Func) error {
	ctx, halt := context.WithCancel(ctx)
	defer halt()
	var (
		first  error
		failed sync.Once
		stops  []func()
	)
	for _, tasks := range layers {
		layer, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		for _, run := range tasks {
			running.Go(func() {
				defer halt()
				if err := run(layer); err != nil && !errors.Is(err, layer.Err()) {
					failed.Do(func() { first = err })
				}
			})
		}
		stops = append(stops, func() { cancel(); running.Wait() })
	}
	<-ctx.Done()
	for _, stop := range slices.Backward(stops) {
		stop()
	}
	return first
}
