package model

import "testing"

func TestAWindowWithNoStartSparesLaterEventsThatHaveNoTime(t *testing.T) {
	c := Cancellation{To: sampleTime}
	for _, stamp := range []Millis{-1, 0, sampleTime / 1000} {
		for _, origin := range []Origin{OriginEvent, OriginResend} {
			before := Delivery{Origin: origin, EventTime: stamp, Made: sampleTime - 1}
			after := Delivery{Origin: origin, EventTime: stamp, Made: sampleTime}
			if !c.Covers(before.Sendable()) || c.Covers(after.Sendable()) {
				t.Errorf("with the timestamp %d and the origin %d, it does not end at its time", stamp, origin)
			}
		}
	}
}
