//go:build !linux

package sites

// IsIsolated reports false.
func IsIsolated() bool { return false }

// Isolate fails.
func Isolate(string) error { return ErrUnavailable }

func (*Site) open(bool) error { return ErrUnavailable }
