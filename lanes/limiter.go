package lanes

import "hooklane/internal/model"

const (
	limiterBurstMillis   = 250    // the idle time that a rateLimiter can save up
	limiterMaxWaitMillis = 20_000 // the longest wait, even if the clock is set back
)

// A rateLimiter spreads out costly work that many lanes may want in the same moment, such as when their
// receivers hang together. The CPU that the other lanes need then stays free.
type rateLimiter struct {
	perSecond float64
	freeAt    float64 // when the work reserved so far is done, in Millis
}

// reserve adds some work, and returns when that work may begin.
func (r *rateLimiter) reserve(now model.Millis, work float64) model.Millis {
	at := min(max(r.freeAt, float64(now-limiterBurstMillis)), float64(now+limiterMaxWaitMillis))
	r.freeAt = at + work*1000/r.perSecond
	return model.Millis(at)
}

// clamp drops what is reserved beyond one piece of work, which only a clock that was set back leaves.
func (r *rateLimiter) clamp(now model.Millis, work float64) {
	r.freeAt = min(r.freeAt, float64(now+1)+work*1000/r.perSecond)
}
