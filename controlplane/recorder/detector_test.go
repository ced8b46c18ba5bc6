package recorder

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"hooklane/internal/model"
)

func TestWhatIsReported(t *testing.T) {
	const start model.Millis = 1_800_000_000_000
	// attempts come one a second, and every nth has the result.
	attempts := func(n, nth int, result model.Result) (all []model.Outcome) {
		for i := range n {
			o := model.Outcome{Kind: model.OutcomeAttempt, Result: model.Result{StatusCode: 200}}
			if i%nth == 0 {
				o.Result = result
			}
			all = append(all, o)
		}
		return all
	}
	failed, slow := model.Result{StatusCode: 500}, model.Result{StatusCode: 200, NearTimeout: true}
	dead := func(why model.Reason) model.Outcome { return model.Outcome{Kind: model.OutcomeDead, Reason: why} }
	for name, c := range map[string]struct {
		outcomes []model.Outcome
		want     []string
	}{
		"the usual 3% of failures": {attempts(3000, 33, failed), nil},
		"a fall that then lasts": {
			slices.Concat(attempts(301, 50, failed), attempts(1200, 4, failed)),
			[]string{"endpoint.success_rate_falling 1 from 98% to 75%"},
		},
		"a rare slow answer": {attempts(3000, 50, slow), nil},
		"many slow answers":  {attempts(3000, 2, slow), []string{"endpoint.near_timeout 1 3 of 5 answers"}},
		"a certificate": {
			attempts(3000, 1, model.Result{StatusCode: 200, CertificateExpires: start}),
			[]string{"endpoint.certificate_expiring 1 2027-01-15T08:00:00Z"},
		},
		"dead letters": {
			[]model.Outcome{dead(model.ReasonExpired), dead(model.ReasonBlocked), dead(model.ReasonDeleted), dead(model.ReasonExpired)},
			[]string{"endpoint.deliveries_failed 2 deadline_passed", "endpoint.blocked 1 "},
		},
	} {
		w := newDetector()
		for i, o := range c.outcomes {
			o.Endpoint, o.Time = endpointID, start.Add(time.Duration(i)*time.Second)
			w.observe(&o)
		}
		var got []string
		for _, r := range w.reports {
			got = append(got, fmt.Sprint(r.Kind, " ", r.Count, " ", r.Detail))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
