package main

import (
	"cmp"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"hooklane/cmd/hooklane/internal/settings"
)

const (
	// defaultMemory stands in for a container's limit, on a machine that others may share.
	defaultMemory settings.Size = 2 << 30
	leastMemory   settings.Size = 128 << 20
)

// memoryBudget divides a process's memory between the places that hold bodies. Together they get under a
// quarter: the heap grows to twice what is in use, and connections and endpoints need the other half.
type memoryBudget struct {
	limit settings.Size
	hard  bool // the kernel ends the process at the limit
}

// newMemoryBudget takes --memory, which may be zero.
func newMemoryBudget(given settings.Size) memoryBudget {
	container, _ := memlimit.FromCgroup() // it fails where there is no limit
	limit := cmp.Or(given, settings.Size(container), defaultMemory)
	return memoryBudget{limit: max(limit, leastMemory), hard: given != 0 || container != 0}
}

func (m memoryBudget) queues() int     { return int(m.limit / 16) }
func (m memoryBudget) inFlight() int   { return int(m.limit / 24) }
func (m memoryBudget) deferred() int64 { return int64(m.limit / 32) }

// requests has room for a full batch, however small the limit is.
func (m memoryBudget) requests() int64 { return max(int64(m.limit/24), 32<<20) }

// limitHeap makes the collector work harder before the kernel would end the process.
func (m memoryBudget) limitHeap() {
	if m.hard && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(m.limit) / 10 * 9)
	}
}
