//go:build !linux

package cpu

import (
	"errors"
	"time"
)

// Set is some of the machine's cores. There is none here.
type Set struct{}

// Split fails.
func Split() (one, rest *Set, err error) { return nil, nil, errors.New("pinning takes Linux") }

// Enter does nothing.
func (*Set) Enter() error { return nil }

// Inherit calls start.
func (*Set) Inherit(start func() error) error { return start() }

// Machine returns zero, since it cannot tell.
func Machine() time.Duration { return 0 }
