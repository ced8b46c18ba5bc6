package service

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"
)

// Limits are what one tenant's credentials may do in a minute, at one replica. Zero is no limit.
type Limits struct {
	Calls, Publishes, Pings int
	Burst                   int // of each, at once
}

type limiters struct{ calls, publishes, pings *limiter }

func newLimiters(l Limits) limiters {
	return limiters{newLimiter("calls", l.Calls, l.Burst), newLimiter("events", l.Publishes, l.Burst), newLimiter("pings", l.Pings, l.Burst)}
}

// limiter keeps, for each tenant, the time at which all that it has used is paid
// for. Unlike a bucket of tokens it can be in debt, so a batch that is larger than
// the burst is accepted, and the next one waits. A nil limiter admits all.
type limiter struct {
	what      string
	perMinute int
	each      time.Duration
	credit    time.Duration

	mu    sync.Mutex
	paid  map[string]time.Time // only of tenants that were active in the last minute or are in debt
	swept time.Time
}

func newLimiter(what string, perMinute, burst int) *limiter {
	if perMinute == 0 {
		return nil
	}
	each := time.Minute / time.Duration(perMinute)
	return &limiter{what: what, perMinute: perMinute, each: each, credit: each * time.Duration(max(1, min(burst, perMinute))-1), paid: map[string]time.Time{}}
}

// take uses up one, or returns a 429.
func (l *limiter) take(c caller) error {
	if l == nil || c.admin {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if wait := l.paid[c.tenant].Sub(now.Add(l.credit)); wait > 0 {
		p := refuse(http.StatusTooManyRequests, "rate_limited", fmt.Sprintf("the tenant is over its limit of %d %s a minute", l.perMinute, l.what))
		p.retryAfter = wait
		return p
	}
	l.add(now, c.tenant, 1)
	return nil
}

// charge uses up n more, whatever is left.
func (l *limiter) charge(c caller, n int) {
	if l == nil || c.admin {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(time.Now(), c.tenant, n)
}

func (l *limiter) add(now time.Time, tenant string, n int) {
	if now.Sub(l.swept) > time.Minute {
		maps.DeleteFunc(l.paid, func(_ string, paid time.Time) bool { return paid.Before(now) })
		l.swept = now
	}
	l.paid[tenant] = now.Add(max(l.paid[tenant].Sub(now), 0) + l.each*time.Duration(n))
}
