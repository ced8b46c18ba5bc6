//go:build !linux

package cpu

import (
	"errors"
	"time"
)

// Set is some of the machine's cores. There is none here.
type Set struct{}

var errNotLinux = errors.New("pinning takes Linux")

// Split fails.
func Split() (one, rest *Set, err error) { return nil, nil, errNotLinux }

// First fails.
func First(int) (*Set, error) { return nil, errNotLinux }

// Move does nothing.
func (*Set) Move(int) error { return nil }

// Enter does nothing.
func (*Set) Enter() error { return nil }

// Inherit calls start.
func (*Set) Inherit(start func() error) error { return start() }

// Machine returns zero, since it cannot tell.
func Machine() time.Duration { return 0 }
