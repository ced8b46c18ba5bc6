package model

import (
	"encoding/binary"
	"errors"
)

// Progress is the part of a run that changes; see backlog.Run.
type Progress struct {
	Attempts  int    // made so far, probes included
	Step      int    // waits of the schedule used up
	Last      bool   // the next attempt was pulled in to meet the deadline, and none follows
	Due       Millis // when the next attempt is wanted
	NotBefore Millis // from Retry-After; unlike Due, it binds probes too

	// Only resends set these, and a run that has neither stores neither.
	Generation int  // rises when the Delivery changes, which tells the retry log to store it again
	Original   bool // the run began with its event, whatever its Origin says now

	// Exported is zero unless the run has come from another partition. It is then the Moves of the Placement that it followed.
	Exported int
}

// DueUnmatched is the Due of a resend or a replay that has yet to be compared with
// the runs that wait. It is a time long past, so a node that does not compare sends it.
const DueUnmatched Millis = 1

// Unmatched reports whether the run is a resend or a replay that must not be sent yet.
func (p Progress) Unmatched() bool { return p.Due == DueUnmatched }

const progressVersion = 1

// Append appends the stored form of p: its version, then each field as a varint.
// New fields go at the end, where older readers ignore them.
func (p Progress) Append(dst []byte) []byte {
	dst = append(dst, progressVersion)
	dst = appendInts(dst, int64(p.Attempts), int64(p.Step), oneIf(p.Last), int64(p.Due), int64(p.NotBefore))
	if p.Generation != 0 || p.Original || p.Exported != 0 {
		dst = appendInts(dst, int64(p.Generation), oneIf(p.Original))
	}
	if p.Exported != 0 {
		dst = appendInts(dst, int64(p.Exported))
	}
	return dst
}

func oneIf(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// DecodeProgress reads what Append wrote.
func DecodeProgress(value []byte) (Progress, error) {
	f, err := versioned("progress record", progressVersion, value)
	if err != nil {
		return Progress{}, err
	}
	p := Progress{Attempts: int(f.int()), Step: int(f.int()), Last: f.int() != 0, Due: f.millis(), NotBefore: f.millis()}
	if f.more() {
		p.Generation, p.Original = int(f.int()), f.int() != 0
	}
	if f.more() {
		p.Exported = int(f.int())
	}
	if f.damaged {
		return Progress{}, errors.New("progress record is damaged")
	}
	return p, nil
}

func appendInts(dst []byte, ns ...int64) []byte {
	for _, n := range ns {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

// versioned returns the fields that follow a version byte.
func versioned(what string, version byte, value []byte) (fields, error) {
	if len(value) == 0 {
		return fields{damaged: true}, nil
	}
	if value[0] != version {
		return fields{}, versionError(what, int(value[0]))
	}
	return newFields(value[1:]), nil
}
