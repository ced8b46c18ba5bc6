// Package cpu tells how busy this process and this machine have been, and keeps processes to their cores.
package cpu

import (
	"syscall"
	"time"
)

// Used returns this process's user and system time.
func Used() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
