package scenario

import (
	"context"
	"slices"
	"time"

	"hooklane/loadtest/rig"
)

const (
	// deliveryBackWithin is how long after the brokers' failover events may still arrive late.
	deliveryBackWithin = 10 * time.Second
	// onTime is the longest that an event to a healthy endpoint may take without being late.
	onTime = 2 * time.Second

	failoverFigure    = "_failover_s"
	deliveryBackCheck = "_delivery_back_s"
)

// brokerFault is a fault of some of three brokers.
type brokerFault struct {
	name    string
	victims int
	inject  func(*rig.Brokers, context.Context, ...rig.BrokerID) error
}

var brokerFaults = []brokerFault{
	{"kill_broker", 1, (*rig.Brokers).Kill},
	{"kill_two_brokers", 2, (*rig.Brokers).Kill},
	{"freeze_broker", 1, (*rig.Brokers).Freeze},
}

// failOver causes a fault of the brokers, and measures how long after their failover deliveries are on time again.
// It has happened if the victims led some of the run's partitions. They come back while the run goes on.
func (h *chaosRun) failOver(f brokerFault) bool {
	brokers := h.services.Brokers()
	var shuffled []rig.BrokerID
	for _, i := range h.random.Perm(rig.BrokerCount) {
		shuffled = append(shuffled, rig.BrokerID(i+1))
	}
	victims, witness := shuffled[:f.victims], shuffled[f.victims]
	// What the faults before have delayed must not be blamed on this one.
	_, wasOnTime := h.awaitOnTime(time.Now(), time.Now())
	h.report.confirm(f.name+"_on_time_before", wasOnTime)
	duties, err := brokers.DutiesOf(h.ctx, h.Rig, victims...)
	h.must(err)

	faultTime := time.Now()
	h.Logger.Info("striking brokers", "ids", victims, "leading", duties.Partitions, "coordinating", duties.Groups)
	h.must(f.inject(brokers, h.ctx, victims...))
	absent := victims
	if len(victims) > rig.BrokerCount/2 { // nothing can fail over until a victim is back
		h.pause()
		h.restoring.Go(func() { h.must(brokers.Start(h.ctx)) })
		absent = nil
	}
	failover, err := brokers.AwaitServing(h.ctx, h.Rig, witness, absent...)
	h.must(err)
	took := failover.At.Sub(faultTime)
	h.Logger.Info("the brokers have failed over", "after", took.Round(time.Millisecond), "last_obstacle", failover.Obstacle)

	lastLate, _ := h.awaitOnTime(faultTime, failover.At.Add(h.Watch))
	afterwards, err := brokers.AwaitServing(h.ctx, h.Rig, witness, absent...)
	h.must(err)
	back := max(lastLate.Sub(failover.At), 0)
	h.Logger.Info("delivery is back", "after_failover", back.Round(time.Millisecond))
	h.report.note(f.name+failoverFigure, took.Seconds())
	h.report.atMost(f.name+deliveryBackCheck, back.Seconds(), deliveryBackWithin.Seconds())
	h.report.atMost(f.name+"_idle_partitions", float64(afterwards.IdleSince(failover)), 0)
	h.restoring.Wait()
	h.restoring.Go(func() { h.must(brokers.Restore(h.ctx)) }) // only now, since it moves leaders once more
	return duties.Partitions > 0
}

func (h *chaosRun) awaitOnTime(from, atLeastUntil time.Time) (lastLate time.Time, back bool) {
	round := time.Duration(h.Endpoints) * time.Second / time.Duration(h.Rate)
	return h.awaitOnTimeAt(h.fleet.healthy.holds, round, from, atLeastUntil)
}

// awaitOnTimeAt watches the events to some endpoints that are due from a time on. It returns once those that were due by
// atLeastUntil have arrived, and those of a whole round of the endpoints were on time. lastLate is when the last late
// one arrived. If awaitTimeout runs out first, it is the present, and back is false.
func (r *run) awaitOnTimeAt(
	chosen func(endpoint int) bool, round time.Duration, from, atLeastUntil time.Time,
) (lastLate time.Time, back bool) {
	from = from.Add(-round)
	until := atLeastUntil
	back = r.await(func() (arrived bool) {
		lastLate, arrived = r.ledger.LastLateArrival(from, until, onTime, chosen)
		if next := lastLate.Add(round); next.After(until) {
			until = next
			return false
		}
		return arrived
	})
	if !back {
		lastLate = time.Now()
	}
	return lastLate, back
}

// sumUpFailovers lists each run's figures, and holds the worst to the bound.
func (r *Report) sumUpFailovers() {
	for _, f := range brokerFaults {
		var failovers, backs []float64
		for _, run := range r.Runs {
			for _, figure := range run.Figures {
				if figure.Name == f.name+failoverFigure {
					failovers = append(failovers, figure.Values...)
				}
			}
			for _, check := range run.Checks {
				if check.Name == f.name+deliveryBackCheck {
					backs = append(backs, check.Measured)
				}
			}
		}
		if len(backs) > 0 {
			r.note(f.name+failoverFigure, failovers...)
			r.note(f.name+deliveryBackCheck, backs...)
			r.atMost(f.name+deliveryBackCheck, slices.Max(backs), deliveryBackWithin.Seconds())
		}
	}
}
