package local

import "time"

// SweepAfter sweeps as if d had passed.
func (s *Stream) SweepAfter(d time.Duration) error { return s.sweep(time.Now().Add(d)) }
