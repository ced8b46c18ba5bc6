package recorder

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

const (
	// A window ends once it has both this length and this many attempts.
	windowLength   = 5 * time.Minute
	windowAttempts = 20

	// warnEvery spares the database a report for each attempt of a lasting condition.
	warnEvery  = time.Hour
	maxWatched = 1 << 20
)

// detector turns outcomes into reports of what an endpoint's owner should hear.
type detector struct {
	trends  *simplelru.LRU[string, *trend] // by endpoint
	reports []store.Report
	summed  map[reportKey]int // the index in reports of each report that is being added to
}

type reportKey struct {
	endpoint string
	kind     store.NoticeKind
}

// trend is an endpoint's recent attempts.
type trend struct {
	began               model.Millis
	total, failed, slow int
	failedBefore        float64 // the share, in the window before

	warnedSlow, warnedCertificate model.Millis
}

func newDetector() *detector {
	trends, _ := simplelru.NewLRU[string, *trend](maxWatched, nil) // fails only if the size is not positive
	return &detector{trends: trends, summed: map[reportKey]int{}}
}

func (w *detector) observe(o *model.Outcome) {
	switch {
	case o.Kind == model.OutcomeAttempt:
		w.observeAttempt(o)
	case o.Kind == model.OutcomeSuspect:
		w.report(o, store.NoticeSuspect, "")
	case o.Kind == model.OutcomeHealth && o.Health == model.Failing:
		w.report(o, store.NoticeFailing, "")
	case o.Kind == model.OutcomeHealth:
		w.report(o, store.NoticeRecovered, "") // which is sent only after a failing
	case o.Kind == model.OutcomeDead && o.Reason == model.ReasonBlocked:
		w.report(o, store.NoticeBlocked, "")
	case o.Kind == model.OutcomeDead && o.Reason != model.ReasonDeleted:
		w.report(o, store.NoticeDead, string(o.Reason))
	}
}

// observeSuccess is observe for an attempt that succeeded with no warning.
func (w *detector) observeSuccess(endpoint []byte, at model.Millis) {
	w.observeAttempt(&model.Outcome{Time: at, Endpoint: string(endpoint), Result: model.Result{StatusCode: http.StatusOK}})
}

// takeReports returns the reports so far, and begins anew.
func (w *detector) takeReports() []store.Report {
	reports := w.reports
	w.reports = nil
	clear(w.summed)
	return reports
}

func (w *detector) observeAttempt(o *model.Outcome) {
	t, known := w.trends.Get(o.Endpoint)
	if !known {
		t = &trend{began: o.Time}
		w.trends.Add(strings.Clone(o.Endpoint), t)
	}
	r := &o.Result
	t.total++
	if !r.Delivered() {
		t.failed++
	}
	if r.NearTimeout {
		t.slow++
	}
	if t.slow >= 3 && 10*t.slow >= t.total && o.Time >= t.warnedSlow.Add(warnEvery) {
		t.warnedSlow = o.Time
		w.report(o, store.NoticeNearTimeout, fmt.Sprintf("%d of %d answers", t.slow, t.total))
	}
	if r.CertificateExpires != 0 && o.Time >= t.warnedCertificate.Add(warnEvery) {
		t.warnedCertificate = o.Time
		w.report(o, store.NoticeCertificate, r.CertificateExpires.Time().Format(time.RFC3339))
	}
	if t.total < windowAttempts || o.Time < t.began.Add(windowLength) {
		return
	}
	// An endpoint that takes nothing is failing, which has a notice of its own.
	failed := float64(t.failed) / float64(t.total)
	if t.failed >= 5 && t.failed < t.total && failed >= t.failedBefore+0.1 {
		w.report(o, store.NoticeFalling, fmt.Sprintf("from %.0f%% to %.0f%%", 100*(1-t.failedBefore), 100*(1-failed)))
	}
	t.began, t.total, t.failed, t.slow, t.failedBefore = o.Time, 0, 0, 0, failed
}

func (w *detector) report(o *model.Outcome, kind store.NoticeKind, detail string) {
	if i, ok := w.summed[reportKey{o.Endpoint, kind}]; ok && !kind.IsState() {
		r := &w.reports[i]
		r.Count, r.Time, r.Detail = r.Count+1, max(r.Time, o.Time), detail
		return
	}
	w.summed[reportKey{o.Endpoint, kind}] = len(w.reports)
	w.reports = append(w.reports, store.Report{Kind: kind, Endpoint: o.Endpoint, Time: o.Time, Count: 1, Detail: detail})
}
