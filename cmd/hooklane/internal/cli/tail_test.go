package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hooklane/cmd/hooklane/internal/client"
)

// store lists attempts as the API does, each named by the second at which it began.
type store struct {
	sync.Mutex
	start   time.Time
	seconds []int
	down    bool
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	since, err := time.Parse(time.RFC3339, r.FormValue("since"))
	if s.down || err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	var rows []string
	for _, n := range slices.Backward(slices.Sorted(slices.Values(s.seconds))) {
		if at := s.start.Add(time.Duration(n) * time.Second); !at.Before(since) {
			rows = append(rows, fmt.Sprintf(`{"id":"%d","event_id":"e%[1]d","started_at":%q}`, n, formatTime(at)))
		}
	}
	_, _ = fmt.Fprintf(w, `{"data":[%s],"next_cursor":null}`, strings.Join(rows, ","))
}

func TestTailPrintsLateAttemptsOnce(t *testing.T) {
	s := &store{start: time.Now().Add(-24 * time.Hour)} // the recorder is a day behind
	server := httptest.NewServer(s)
	defer server.Close()
	tail, followers := Tail{Endpoints: []id{"we_1"}, Since: timeFlag{s.start}}, map[id]*follower{}
	for _, step := range []struct {
		stored []int
		down   bool
		want   string
	}{
		{stored: []int{-1, 40, 35}, want: "e35 e40"},
		{},
		{stored: []int{10}, down: true}, // it hung for 30 s
		{stored: []int{500}, want: "e10 e500"},
		{stored: []int{200}, want: "e200"}, // of the same write as the last
		{},
		{stored: []int{470, 501}, want: "e470 e501"},
	} {
		s.Lock()
		s.seconds, s.down = append(s.seconds, step.stored...), step.down
		s.Unlock()
		var out strings.Builder
		_, err := tail.round(t.Context(), &Console{Out: &out, Err: &out}, &client.Client{API: server.URL}, followers)
		printed := slices.DeleteFunc(strings.Fields(out.String()), func(word string) bool { return word[0] != 'e' })
		if strings.Join(printed, " ") != step.want || client.IsTransient(err) != step.down {
			t.Errorf("%+v printed %q, %v", step, printed, err)
		}
	}
	if seen := followers["we_1"].seen; len(seen) != 3 {
		t.Errorf("it still remembers %v", seen)
	}
}
