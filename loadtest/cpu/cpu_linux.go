package cpu

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Set is some of the machine's cores.
type Set struct{ cores unix.CPUSet }

// Split divides the cores that this process may use into the last one and the rest.
func Split() (one, rest *Set, err error) {
	one, rest = new(Set), new(Set)
	if err := unix.SchedGetaffinity(0, &rest.cores); err != nil {
		return nil, nil, err
	}
	if rest.cores.Count() < 2 {
		return nil, nil, errors.New("pinning takes two cores")
	}
	last := 0
	for seen := 0; seen < rest.cores.Count(); last++ {
		if rest.cores.IsSet(last) {
			seen++
		}
	}
	one.cores.Set(last - 1)
	rest.cores.Clear(last - 1)
	return one, rest, nil
}

// First returns the first n of the cores that this process may use.
func First(n int) (*Set, error) {
	var all unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		return nil, err
	}
	if all.Count() < n {
		return nil, fmt.Errorf("this takes %d cores, and there are %d", n, all.Count())
	}
	s := new(Set)
	for core := 0; s.cores.Count() < n; core++ {
		if all.IsSet(core) {
			s.cores.Set(core)
		}
	}
	return s, nil
}

// Enter moves this process onto s.
func (s *Set) Enter() error { return s.Move(os.Getpid()) }

// Move moves a process onto s, and with it the children that it starts later. A nil Set does nothing.
func (s *Set) Move(pid int) error {
	if s == nil {
		return nil
	}
	for range 2 { // a thread may be born from one that has yet to move
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := unix.SchedSetaffinity(id, &s.cores); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return nil
}

// Inherit calls start so that its child runs on s, unless that is nil. The goroutine must be locked to its thread.
func (s *Set) Inherit(start func() error) error {
	if s == nil {
		return start()
	}
	var own unix.CPUSet
	if err := errors.Join(unix.SchedGetaffinity(0, &own), unix.SchedSetaffinity(0, &s.cores)); err != nil {
		return err
	}
	return errors.Join(start(), unix.SchedSetaffinity(0, &own))
}

// Machine returns the time that all cores together have not been idle, or zero if it cannot tell.
func Machine() time.Duration {
	const clockTick = 10 * time.Millisecond
	stat, _ := os.ReadFile("/proc/stat")
	var user, nice, system, idle, waiting, interrupts, soft int64
	_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &waiting, &interrupts, &soft)
	return time.Duration(user+nice+system+interrupts+soft) * clockTick
}
