package scenario

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/loadtest/farm"
)

// These tests show that the checks can fail, on the requests of senders that misbehave.

func request(at time.Duration, event int, status int16) farm.Request {
	return farm.Request{UnixNanos: int64(at), Event: int32(event), Attempt: 1, Status: status}
}

func instant(at time.Duration) time.Time { return time.Unix(0, int64(at)) }

func failedChecks(check func(*Report)) string {
	var (
		report Report
		names  []string
	)
	check(&report)
	for _, c := range report.Checks {
		if !c.Passed {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestOrderedJudge(t *testing.T) {
	const ms = time.Millisecond
	opening := requestLog{request(0, 0, 503), request(100*ms, 0, 200)}
	for name, c := range map[string]struct {
		requests requestLog
		want     string
	}{
		"in order":           {requestLog{request(200*ms, 1, 503), request(300*ms, 1, 200), request(400*ms, 2, 200)}, ""},
		"a late duplicate":   {requestLog{request(200*ms, 1, 200), request(300*ms, 0, 200)}, ""},
		"passes a retry":     {requestLog{request(200*ms, 1, 503), request(300*ms, 2, 200), request(400*ms, 1, 200)}, "overtaken"},
		"passes in a crash":  {requestLog{request(900*ms, 1, 503), request(1100*ms, 2, 200), request(1200*ms, 1, 200)}, "overtaken"},
		"two at once":        {requestLog{request(200*ms, 1, 200), request(201*ms, 2, 200)}, "overlaps"},
		"two across a crash": {requestLog{request(999*ms, 1, 200), request(1010*ms, 1, 200)}, ""},
		"two after a crash":  {requestLog{request(1100*ms, 1, 200), request(1101*ms, 2, 200)}, "overlaps"},
	} {
		got := failedChecks(func(r *Report) {
			(&Ordered{Keys: 1}).check(r, slices.Concat(opening, c.requests), crash{instant(1000 * ms), instant(1005 * ms)})
		})
		if got != c.want {
			t.Errorf("%s: failed %q, want %q", name, got, c.want)
		}
	}
}

func TestStormJudge(t *testing.T) {
	s := &Storm{Endpoints: 1000, Backoff: 15 * time.Second}
	random := rand.New(rand.NewPCG(1, 1))
	for want, retryAt := range map[string]func(failed time.Duration) time.Duration{
		"": func(failed time.Duration) time.Duration {
			return failed + time.Duration((0.8+0.4*random.Float64())*float64(s.Backoff))
		},
		"busiest_share_of_endpoints":                           func(failed time.Duration) time.Duration { return failed + s.Backoff },
		"busiest_share_of_requests busiest_share_of_endpoints": func(time.Duration) time.Duration { return 20 * time.Second },
	} {
		var requests requestLog
		for event := range 6 * s.Endpoints {
			at := time.Duration(event) * 10 * time.Second / time.Duration(6*s.Endpoints)
			failure, retry := request(at, event, 503), request(retryAt(at), event, 200)
			failure.Endpoint, retry.Endpoint, retry.Attempt = int32(event%s.Endpoints), int32(event%s.Endpoints), 2
			requests = append(requests, failure, retry)
		}
		slices.SortFunc(requests, func(a, b farm.Request) int { return a.At().Compare(b.At()) })
		if got := failedChecks(func(r *Report) { s.check(r, requests, instant(10*time.Second)) }); got != want {
			t.Errorf("failed %q, want %q", got, want)
		}
	}
}

func TestHotJudge(t *testing.T) {
	s := &Hot{Duration: 5 * time.Second, Reach: 10, Within: 2 * time.Second}
	for want, perSecond := range map[string][]int{
		"":                       {3, 10, 11, 10, 10},
		"seconds_to_target":      {3, 9, 10, 10, 10},
		"best_second":            {3, 9, 9, 9, 9, 50},
		"median_per_s_from_then": {3, 20, 5, 5, 5},
	} {
		var requests requestLog
		for second, count := range perSecond {
			requests = append(requests, slices.Repeat(requestLog{request(time.Duration(second)*time.Second, 0, 200)}, count)...)
		}
		if got := failedChecks(func(r *Report) { s.check(r, requests, instant(0)) }); got != want {
			t.Errorf("%v: failed %q, want %q", perSecond, got, want)
		}
	}
}
