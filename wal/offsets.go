package wal

// offsetFilter knows some offsets that none of an endpoint's runs has, which saves asking Pebble about a new run.
// Those are the offsets above the highest, and those in the widest gap below it. There is such a gap during
// a catch-up, when the mirror adds old runs in order, and the lanes add fresh runs far ahead of them.
type offsetFilter struct {
	highest int64
	gap     offsetGap
}

// offsetGap is the offsets between two others.
type offsetGap struct{ after, before int64 }

func (g offsetGap) holds(offset int64) bool { return g.after < offset && offset < g.before }

func wider(a, b offsetGap) offsetGap {
	if b.before-b.after > a.before-a.after {
		return b
	}
	return a
}

func (f *offsetFilter) mayHave(offset int64) bool { return offset <= f.highest && !f.gap.holds(offset) }

func (f *offsetFilter) add(offset int64) {
	switch {
	case offset > f.highest:
		f.highest, f.gap = offset, wider(f.gap, offsetGap{f.highest, offset})
	case f.gap.holds(offset):
		f.gap = wider(offsetGap{f.gap.after, offset}, offsetGap{offset, f.gap.before})
	}
}
