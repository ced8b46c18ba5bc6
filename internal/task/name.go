package task

import (
	"context"
	"runtime/pprof"
	"strconv"
)

// NameLabel is the label in CPU profiles that tells which part of the process a goroutine belongs to.
const NameLabel = "task"

// Named runs do under a name, such as "sender/2", which profiles show for it and for the goroutines that it starts.
// index tells apart the parts that there are several of.
func Named(ctx context.Context, name string, index int, do func(context.Context)) {
	pprof.Do(ctx, pprof.Labels(NameLabel, name+"/"+strconv.Itoa(index)), do)
}
