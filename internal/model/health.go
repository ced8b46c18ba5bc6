package model

import "errors"

// Health is what a node has learned of an endpoint and keeps across restarts,
// so that starting up does not storm a dead one.
type Health struct {
	State            HealthState
	Since            Millis // when State began
	LastSuccess      Millis
	FirstFailure     Millis // since the last success; zero if there is none
	LastFailure      Millis
	NextProbe        Millis
	LearnedCap       int   // learned from push-back; zero if there has been none
	Renewed          int64 // the Endpoint.Renewed that all this was learned under
	DisableRequested int64 // the revision that the node asked to have disabled, or zero

	// A record may end before these, and older readers ignore them.
	Refusing  bool    // the last failure was a prompt answer, which may have been about its event only
	WaitUntil Millis  // the receiver has asked for no requests before this
	Selective Millis  // when it was last seen to refuse some events and accept others, to within a day
	Accepts   TypeSet // the event types that have got a 2xx
}

const healthVersion = 1

// Append appends the stored form of s: its version, then the fields in order.
func (s Health) Append(dst []byte) []byte {
	dst = appendInts(appendString(append(dst, healthVersion), string(s.State)),
		int64(s.Since), int64(s.LastSuccess), int64(s.FirstFailure), int64(s.LastFailure), int64(s.NextProbe),
		int64(s.LearnedCap), s.Renewed, s.DisableRequested)
	if !s.Refusing && s.WaitUntil == 0 && s.Selective == 0 && s.Accepts == (TypeSet{}) {
		return dst
	}
	dst = appendInts(dst, oneIf(s.Refusing), int64(s.WaitUntil), int64(s.Selective))
	for _, word := range s.Accepts {
		dst = appendInts(dst, int64(word))
	}
	return dst
}

// DecodeHealth reads what Append wrote.
func DecodeHealth(value []byte) (Health, error) {
	f, err := versioned("health record", healthVersion, value)
	if err != nil {
		return Health{}, err
	}
	s := Health{
		State: HealthState(f.string()),
		Since: f.millis(), LastSuccess: f.millis(), FirstFailure: f.millis(), LastFailure: f.millis(), NextProbe: f.millis(),
		LearnedCap: int(f.int()), Renewed: f.int(), DisableRequested: f.int(),
	}
	if f.more() {
		s.Refusing, s.WaitUntil, s.Selective = f.int() != 0, f.millis(), f.millis()
		for i := range s.Accepts {
			s.Accepts[i] = uint64(f.int())
		}
	}
	if f.damaged {
		return Health{}, errors.New("health record is damaged")
	}
	return s, nil
}
