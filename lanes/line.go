package lanes

import "hooklane/internal/model"

const (
	lineBurstMillis = 250    // the idle time that a line can save up
	lineMaxMillis   = 20_000 // the longest wait, even if the clock is set back
)

// A line spreads out costly work that many lanes may want in the same moment,
// such as when their receivers hang together. Lanes are served as they come,
// and the CPU that the others need stays free.
type line struct {
	perSecond float64
	free      float64 // when the work booked so far is done, in Millis
}

// book returns when some work may begin.
func (ln *line) book(now model.Millis, work float64) model.Millis {
	at := min(max(ln.free, float64(now-lineBurstMillis)), float64(now+lineMaxMillis))
	ln.free = at + work*1000/ln.perSecond
	return model.Millis(at)
}

// forgive drops what is booked beyond one piece of work, which only a clock that was set back leaves.
func (ln *line) forgive(now model.Millis, work float64) {
	ln.free = min(ln.free, float64(now+1)+work*1000/ln.perSecond)
}
