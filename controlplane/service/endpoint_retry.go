package service

import (
	"cmp"
	"fmt"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

const (
	maxScheduledWait    = 3 * 24 * time.Hour
	maxBackoffWait      = 24 * time.Hour
	defaultInitialDelay = model.Duration(15 * time.Second)
	defaultFactor       = 2
)

// RetryChange changes an endpoint's retry policy. It gives either a schedule, or a formula for exponential backoff.
type RetryChange struct {
	Schedule     Optional[[]string] `json:"schedule,omitzero" maxItems:"50" doc:"The waits between attempts, such as 15s; empty for no retries."`
	MaxRetries   Optional[int]      `json:"max_retries,omitzero" minimum:"0" maximum:"50" doc:"In place of schedule."`
	InitialDelay Optional[string]   `json:"initial_delay,omitzero" doc:"The first wait; 15s by default."`
	Factor       Optional[float64]  `json:"factor,omitzero" minimum:"1" maximum:"100" doc:"How each wait grows, up to 24h; 2 by default."`
	On4xx        Optional[bool]     `json:"on_4xx,omitzero" doc:"False makes a 4xx other than 408 and 429 final."`
}

// applyRetry merges a change. A schedule and a formula replace each other.
func applyRetry(change Optional[RetryChange], s *registry.Settings) (err error) {
	c := change.Value
	if change.Null || c.On4xx.Given {
		s.Policy.Final4xx = c.On4xx.HasValue() && !c.On4xx.Value
	}
	if change.Null || c.Schedule.Null && s.Backoff == nil || c.MaxRetries.Null && s.Backoff != nil {
		s.Policy.Schedule, s.Backoff = nil, nil
	}
	formula := c.MaxRetries.HasValue() || c.InitialDelay.HasValue() || c.Factor.HasValue()
	switch {
	case c.Schedule.HasValue() && formula:
		return invalidf("retry.schedule", "cannot be used together with max_retries, initial_delay or factor")
	case c.Schedule.HasValue():
		s.Backoff = nil
		s.Policy.Schedule, err = parseSchedule(c.Schedule.Value)
	case formula || s.Backoff != nil:
		s.Backoff, err = c.merge(s.Backoff)
		if err == nil {
			s.Policy.Schedule = scheduleOf(s.Backoff)
		}
	}
	return err
}

func parseSchedule(waits []string) (schedule []model.Duration, err error) {
	schedule = make([]model.Duration, len(waits))
	for i, text := range waits {
		if schedule[i], err = parseDuration(fmt.Sprintf("retry.schedule[%d]", i), text, maxScheduledWait); err != nil {
			return nil, err
		}
	}
	return schedule, nil
}

// merge returns the formula that c makes of old, which may be nil.
func (c *RetryChange) merge(old *registry.Backoff) (_ *registry.Backoff, err error) {
	var b registry.Backoff
	if old != nil {
		b = *old
	} else if !c.MaxRetries.HasValue() {
		return nil, invalidf("retry.max_retries", "is required with initial_delay or factor")
	}
	c.MaxRetries.assignTo(&b.MaxRetries)
	c.Factor.assignTo(&b.Factor)
	if c.InitialDelay.HasValue() {
		b.InitialDelay, err = parseDuration("retry.initial_delay", c.InitialDelay.Value, maxBackoffWait)
	} else if c.InitialDelay.Null {
		b.InitialDelay = 0
	}
	b.InitialDelay, b.Factor = cmp.Or(b.InitialDelay, defaultInitialDelay), cmp.Or(b.Factor, defaultFactor)
	return &b, err
}

func scheduleOf(b *registry.Backoff) []model.Duration {
	schedule := make([]model.Duration, b.MaxRetries)
	wait := float64(b.InitialDelay)
	for i := range schedule {
		schedule[i] = model.Duration(time.Duration(wait).Round(time.Millisecond))
		wait = min(wait*b.Factor, float64(maxBackoffWait))
	}
	return schedule
}
