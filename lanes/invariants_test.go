package lanes

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"hooklane/internal/backlog"
	"hooklane/internal/model"
)

func TestABrokenInvariantPanicsInTests(t *testing.T) {
	for want, corrupt := range map[string]func(*Scheduler, *lane){
		"one slot for each attempt": func(_ *Scheduler, l *lane) { l.slots.used[sharedRing]++ },
		"than the node has slots":   func(s *Scheduler, _ *lane) { s.slots.pools[mainPool].used[sharedRing] += 10 },
		"the queued bytes":          func(s *Scheduler, _ *lane) { s.queuedBytes++ },
		"under its health":          func(_ *Scheduler, l *lane) { l.health.State = model.Degraded },
		"under its tenant":          func(_ *Scheduler, l *lane) { l.tenant.lanes++ },
	} {
		t.Run(want, func(t *testing.T) {
			cfg := Config{MaxInFlight: 4, DialRate: 1, HealthWindow: time.Minute, ParkAfter: time.Minute}
			enabled := func(string) Settings { return Settings{Revision: 1, Status: model.StatusEnabled} }
			s := New(1, cfg, enabled, rand.New(rand.NewPCG(1, 2)))
			s.Offer(1, &backlog.Run{Delivery: model.Delivery{Endpoint: "we"}})
			corrupt(s, s.lanes["we"])
			defer func() {
				if got, _ := recover().(string); !strings.Contains(got, want) {
					t.Errorf("got the panic %q", got)
				}
			}()
			s.Refresh(1, "we")
			s.Next(1)
		})
	}
}
