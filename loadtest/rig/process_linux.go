package rig

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

// childAttributes keeps Ctrl-C from a child, so that the rig ends it in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func usageOf(pid int) (Usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	const (
		utime, stime = 11, 12 // counted from the field after the name, which may hold spaces
		clockTick    = 10 * time.Millisecond
	)
	stat = stat[bytes.LastIndexByte(stat, ')')+1:]
	_, rss, _ := bytes.Cut(status, []byte("VmRSS:"))
	_, peak, _ := bytes.Cut(status, []byte("VmHWM:"))
	field := func(text []byte, index int) int64 {
		if fields := bytes.Fields(text); index < len(fields) {
			if n, err := strconv.ParseInt(string(fields[index]), 10, 64); err == nil {
				return n
			}
		}
		err = fmt.Errorf("process %d has ended", pid) // a zombie has no memory lines
		return 0
	}
	u := Usage{
		CPU:      time.Duration(field(stat, utime)+field(stat, stime)) * clockTick,
		RSSBytes: field(rss, 0) << 10, PeakRSSBytes: field(peak, 0) << 10,
	}
	return u, err
}
