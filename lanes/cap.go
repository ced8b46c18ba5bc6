package lanes

import "hooklane/internal/model"

// adaptiveCap finds how many requests an endpoint can take at once, much as TCP
// finds its window.
type adaptiveCap struct {
	current, max    int
	learned         bool // the endpoint has pushed back, so growth is slow
	reached         int  // attempts in flight when the last one started
	timeoutCooldown int  // for so many more outcomes, a timeout is not an isolated one

	// These count the present second, if outcomes is not zero.
	ends                       model.Millis
	outcomes, failed, pushBack int
	limiting                   bool // the cap has held the lane back
	confirmed                  bool // the push-back is more than isolated timeouts
}

func (c *adaptiveCap) restart(cfg *Config) {
	*c = adaptiveCap{current: min(cfg.StartConcurrency, c.max), max: c.max}
}

func (c *adaptiveCap) setMax(n int) { c.current, c.max = min(c.current, n), n }

// observe counts an outcome. demand is how many attempts the lane would have in
// flight with no cap.
func (c *adaptiveCap) observe(now model.Millis, r *model.Result, class responseClass, demand int, cfg *Config) {
	if c.outcomes == 0 {
		c.ends = now + 1000
	}
	c.outcomes++
	// An event that the receiver does not want is no sign that it is overloaded.
	if class.isFailure() && (class != refused || r.StatusCode >= 500) {
		c.failed++
	}
	// A lane that is held to half its cap by something else has not tested it.
	limiting := demand > c.current && 2*c.reached > c.current
	c.limiting = c.limiting || limiting
	switch {
	case c.isolatedTimeout(r, cfg):
		c.pushBack++
	case pushesBack(r):
		c.pushBack++
		c.learned, c.confirmed = true, true
	case !class.isFailure() && limiting && !c.learned:
		c.current = min(c.current+1, c.max)
	}
}

// review adjusts the cap at the end of the second being counted.
func (c *adaptiveCap) review(now model.Millis, cfg *Config) model.Millis {
	if c.outcomes == 0 || now < c.ends && !c.learned {
		return model.Never
	}
	if now < c.ends {
		return c.ends
	}
	// A second is clean with a few failures: a busy endpoint never has none.
	switch few := float64(c.outcomes) * cfg.PushBackShare; {
	case c.confirmed && float64(c.pushBack) > few:
		c.current = max(1, c.current/2)
	case c.learned && c.limiting && float64(c.failed) <= few:
		c.current = min(c.current+max(1, int(float64(c.current)*cfg.CapGrowth)), c.max)
	}
	c.outcomes, c.failed, c.pushBack, c.limiting, c.confirmed = 0, 0, 0, false, false
	return model.Never
}

// isolatedTimeout tells one unlucky request from push-back. That timeout may be a quiet lane's only outcome in a
// second. Halving for it would in time leave the lane one slot, where the next hang would hold up everything.
func (c *adaptiveCap) isolatedTimeout(r *model.Result, cfg *Config) bool {
	if r.Fault != model.FaultTimeout {
		c.timeoutCooldown = max(0, c.timeoutCooldown-1)
		return false
	}
	isolated := c.timeoutCooldown == 0
	c.timeoutCooldown = int(1 / max(cfg.PushBackShare, 0.001))
	return isolated
}

func pushesBack(r *model.Result) bool {
	return r.Fault == model.FaultTimeout || r.StatusCode == statusTooManyRequests || r.StatusCode == statusUnavailable
}
