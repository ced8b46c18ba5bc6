package lanes

import (
	"math"

	"hooklane/internal/model"
)

// paceSlackMillis is how late a paced attempt may start without slowing those
// after it. The gaps are widened to pay for it, so that no second ever holds
// more attempts than the limit.
const paceSlackMillis = 20

// pace spaces a lane's attempts evenly.
type pace struct {
	gapMillis     float64      // from the endpoint's rate limit; zero means none
	learnedMillis float64      // the same, as the throttle has found it
	last          float64      // when the last attempt was meant to start, in Millis
	restUntil     model.Millis // after a local fault
}

func (p *pace) setRate(perSecond float64) {
	p.gapMillis = 0
	if perSecond > 0 {
		p.gapMillis = (1000 + paceSlackMillis) / perSecond
	}
}

// next returns when the next attempt may start.
func (p *pace) next() model.Millis {
	gap := max(p.gapMillis, p.learnedMillis)
	if gap == 0 {
		return p.restUntil
	}
	return max(p.restUntil, model.Millis(math.Ceil(p.last+gap)))
}

func (p *pace) start(now model.Millis) {
	p.last = max(p.last+max(p.gapMillis, p.learnedMillis), float64(now-paceSlackMillis))
}
