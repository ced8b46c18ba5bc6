package task

import (
	"runtime"
	"sync"
)

// InParts divides n items between the cores, and returns once do has returned for each part.
// A part has at least least items, so that little work starts no goroutine.
func InParts(n, least int, do func(from, to int)) {
	parts := max(1, min(runtime.GOMAXPROCS(0), n/least))
	var others sync.WaitGroup
	for i := 1; i < parts; i++ {
		others.Go(func() { do(i*n/parts, (i+1)*n/parts) })
	}
	do(0, n/parts)
	others.Wait()
}
