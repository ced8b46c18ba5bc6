package service

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"hooklane/controlplane/auth"
)

// Limits are what one tenant's credentials may do in a minute, at one replica. Zero is no limit.
type Limits struct {
	Calls, Publishes, Pings int
	Burst                   int // how many of each may come at once
}

type limiters struct{ calls, publishes, pings *limiter }

func newLimiters(l Limits) limiters {
	return limiters{
		calls:     newLimiter("calls", l.Calls, l.Burst),
		publishes: newLimiter("events", l.Publishes, l.Burst),
		pings:     newLimiter("pings", l.Pings, l.Burst),
	}
}

// limiter is a rate limit by the generic cell rate algorithm. It keeps, for each tenant, the time at which all that
// the tenant has used is paid for. A tenant can be in debt, so a batch that is larger than the burst is accepted,
// and the next batch waits. A nil limiter admits everything, and no limiter binds an operator.
type limiter struct {
	unit      string // what it counts, for messages
	perMinute int
	interval  time.Duration // the time that one use costs
	burst     time.Duration // how far ahead a tenant may be

	mu    sync.Mutex
	paid  map[string]time.Time // only tenants that were active in the last minute, or are in debt
	swept time.Time
}

func newLimiter(unit string, perMinute, burst int) *limiter {
	if perMinute == 0 {
		return nil
	}
	l := &limiter{unit: unit, perMinute: perMinute, paid: map[string]time.Time{}}
	l.interval = time.Minute / time.Duration(perMinute)
	l.burst = l.interval * time.Duration(max(1, min(burst, perMinute))-1)
	return l
}

// take counts one use, or refuses it.
func (l *limiter) take(by auth.Caller) error {
	if l == nil || by.IsOperator() {
		return nil
	}
	tenant, _ := by.Tenant()
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if wait := l.paid[tenant].Sub(now.Add(l.burst)); wait > 0 {
		message := fmt.Sprintf("the tenant is over its limit of %d %s a minute", l.perMinute, l.unit)
		return &Error{Kind: KindRateLimited, Code: CodeRateLimited, Message: message, RetryAfter: wait}
	}
	l.add(now, tenant, 1)
	return nil
}

// charge counts n more uses, even if that puts the tenant in debt.
func (l *limiter) charge(by auth.Caller, n int) {
	if l == nil || by.IsOperator() {
		return
	}
	tenant, _ := by.Tenant()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(time.Now(), tenant, n)
}

func (l *limiter) add(now time.Time, tenant string, n int) {
	if now.Sub(l.swept) > time.Minute {
		maps.DeleteFunc(l.paid, func(_ string, paid time.Time) bool { return paid.Before(now) })
		l.swept = now
	}
	l.paid[tenant] = now.Add(max(l.paid[tenant].Sub(now), 0) + l.interval*time.Duration(n))
}
