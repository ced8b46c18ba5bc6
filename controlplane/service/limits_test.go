package service

import (
	"testing"
	"testing/synctest"
	"time"

	"hooklane/controlplane/auth"
)

func TestALimiterKeepsItsRateAndItsBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, c := newLimiter("calls", 1000, 100), auth.Session{Tenant: "acme"}.Caller()
		admitted := func(d time.Duration) (n int) {
			for end := time.Now().Add(d); !time.Now().After(end); time.Sleep(10 * time.Millisecond) {
				for l.take(c) == nil {
					n++
				}
			}
			return n
		}
		if atOnce, inAMinute := admitted(0), admitted(time.Minute); atOnce != 100 || inAMinute != 1000 {
			t.Errorf("%d at once, and then %d in a minute", atOnce, inAMinute)
		}
		time.Sleep(time.Hour)
		must(t, l.take(auth.Session{Tenant: "other"}.Caller()))
		if len(l.paid) != 1 || admitted(0) != 100 {
			t.Error("an idle tenant was remembered, or saved up")
		}
	})
}
