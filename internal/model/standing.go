package model

import "errors"

// Standing is what a node has learned of an endpoint and keeps across restarts,
// so that starting up does not storm a dead one.
type Standing struct {
	Health       Health
	Since        Millis // when Health began
	LastSuccess  Millis
	FirstFailure Millis // since the last success; zero if there is none
	LastFailure  Millis
	NextProbe    Millis
	Cap          int   // learned from push-back; zero if there has been none
	Renewed      int64 // the Endpoint.Renewed that all this was learned under
	Condemned    int64 // the revision that the node asked to have disabled, or zero
}

const standingVersion = 1

// Append appends the stored form of s: its version, then the fields in order.
func (s Standing) Append(dst []byte) []byte {
	return appendInts(appendString(append(dst, standingVersion), string(s.Health)),
		int64(s.Since), int64(s.LastSuccess), int64(s.FirstFailure), int64(s.LastFailure), int64(s.NextProbe),
		int64(s.Cap), s.Renewed, s.Condemned)
}

// DecodeStanding reads what Append wrote.
func DecodeStanding(value []byte) (Standing, error) {
	f, err := versioned("standing record", standingVersion, value)
	if err != nil {
		return Standing{}, err
	}
	s := Standing{
		Health: Health(f.string()),
		Since:  f.millis(), LastSuccess: f.millis(), FirstFailure: f.millis(), LastFailure: f.millis(), NextProbe: f.millis(),
		Cap: int(f.int()), Renewed: f.int(), Condemned: f.int(),
	}
	if f.damaged {
		return Standing{}, errors.New("standing record is damaged")
	}
	return s, nil
}
