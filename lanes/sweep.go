package lanes

import (
	"slices"
	"time"

	"hooklane/internal/invariant"
	"hooklane/internal/model"
)

const (
	sweepInterval = 15 * time.Second
	// Past manyLanes, an idle lane goes sooner, or millions of endpoints that each get an event a day would fill memory.
	manyLanes, crowdedIdleTime = 100_000, time.Minute

	manyEndpoints  = 20
	manyFailing    = 5
	togetherWithin = 15 * time.Minute // endpoints that began to fail within this did so together
)

// activeFor returns how long a lane counts as active after an attempt: long
// enough to span the gap between two probes.
func (s *Scheduler) activeFor() time.Duration {
	return 2 * max(s.cfg.MaxProbeInterval, s.cfg.ProbeInterval)
}

// sweep walks all lanes to remove the idle ones, and to notice when most tenants and most hosts fail together.
// The fault is then likely in the node's own network. One tenant or one host can have any number of lanes, so
// counting lanes would say nothing.
func (s *Scheduler) sweep(now model.Millis) {
	if invariant.Enabled {
		s.checkTotals()
	}
	s.nextSweep = now.Add(min(sweepInterval, s.cfg.DisableAfter/2))
	tenants, hosts, active := failingSince{}, failingSince{}, 0
	for _, l := range slices.Backward(s.all) { // backwards, since remove fills the gap from the end
		if now > l.lastSent.Add(s.activeFor()) || l.isAway() {
			s.removeIfIdle(now, l)
			continue
		}
		if len(s.all) > manyLanes && now > l.lastSent.Add(crowdedIdleTime) && s.removeIfIdle(now, l) {
			continue
		}
		if m := l.mode(); m == sending || m == probing {
			active++
			tenants.add(l.settings.TenantID, l)
			hosts.add(l.host, l)
		}
	}
	s.suspect = active >= manyEndpoints && tenants.failTogether(s.suspect) && hosts.failTogether(s.suspect)
	if s.suspect {
		s.report(model.Outcome{Kind: model.OutcomeSuspect, Time: now})
	}
}

// failingSince holds, for each tenant or each host, since when all its lanes are failing. That is Never
// if one of its lanes is not failing.
type failingSince map[string]model.Millis

func (p failingSince) add(name string, l *lane) {
	since := model.Never
	if l.mode() == probing {
		since = l.health.Since
	}
	if name != "" {
		p[name] = max(p[name], since)
	}
}

// failTogether needs a sudden failure to raise a suspicion, which then lasts as long as the failure.
func (p failingSince) failTogether(suspect bool) bool {
	var failing []model.Millis
	for _, since := range p {
		if since != model.Never {
			failing = append(failing, since)
		}
	}
	most := len(failing) >= manyFailing && 2*len(failing) > len(p)
	return most && (suspect || 2*mostTogether(failing) > len(p))
}

// mostTogether returns the size of the largest group of times that lie together.
func mostTogether(times []model.Millis) (most int) {
	slices.Sort(times)
	first := 0
	for last, t := range times {
		for t.Sub(times[first]) > togetherWithin {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// removeIfIdle removes a lane, unless it holds or knows something that a new lane would not.
func (s *Scheduler) removeIfIdle(now model.Millis, l *lane) (removed bool) {
	busy := l.inFlight.len > 0 || l.queues.len() > 0 || l.backlog.Count > 0 || l.backlog.asking || l.isMoving() || l.awaitsPlacement()
	h := &l.health
	troubled := h.State != model.Healthy || h.FirstFailure != 0 || h.DisableRequested == l.settings.Revision
	selective := now < h.Selective.Add(selectiveFor)
	exists := l.settings.Revision != 0 && l.settings.Status != model.StatusDeleted && !l.exports()
	if busy || exists && (troubled || selective) {
		return false
	}
	if l.health.saved {
		s.storeHealth(l, model.Health{})
	}
	s.remove(l)
	return true
}
