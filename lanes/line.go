package lanes

import "hooklane/internal/model"

// lineBurstMillis is the idle time that a line can save up.
const lineBurstMillis = 250

// A line spreads out costly work that many lanes may want in the same moment,
// such as when their receivers hang together. Lanes are served as they come,
// and the CPU that the others need stays free.
type line struct {
	perSecond float64
	free      float64 // when the work booked so far is done, in Millis
}

// book returns when some work may begin.
func (ln *line) book(now model.Millis, work int) model.Millis {
	at := max(ln.free, float64(now-lineBurstMillis))
	ln.free = at + float64(work)*1000/ln.perSecond
	return model.Millis(at)
}
