//go:build !linux

package rig

import (
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// childAttributes leaves a child in our process group, since nothing else here
// would end it together with us.
func childAttributes() *syscall.SysProcAttr { return nil }

// usageOf asks ps, which knows of no peak: the caller keeps the highest it sees.
func usageOf(pid int) (Usage, error) {
	out, err := exec.Command("ps", "-o", "time=", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return Usage{}, fmt.Errorf("ps: %w", err)
	}
	var (
		minutes, seconds float64
		rssKB            int64
	)
	if _, err := fmt.Sscanf(string(out), "%f:%f %d", &minutes, &seconds, &rssKB); err != nil {
		return Usage{}, fmt.Errorf("ps printed %q: %w", out, err)
	}
	cpu := time.Duration((60*minutes + seconds) * float64(time.Second))
	return Usage{CPU: cpu, RSSBytes: rssKB << 10, PeakRSSBytes: rssKB << 10}, nil
}
