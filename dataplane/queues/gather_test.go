package queues

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

func TestWhichMessagesShareARequest(t *testing.T) {
	g := gatherer{batching: batching{maxMessages: 3, oneKey: true}, open: map[groupKey]*group{}}
	var groups []*group
	abort := make(chan struct{})
	for _, c := range []struct {
		id, key string
		bytes   int
		aborted chan struct{}
	}{
		{id: "idle"},
		{id: "a"}, {id: "keyed", key: "k"}, {id: "abortable", aborted: abort}, {id: "b"}, {id: "also", aborted: abort}, {id: "c"},
		{id: "d", bytes: maxBatchBytes - 1}, {id: "e", bytes: 1}, {id: "f", bytes: 1},
	} {
		m := &message{Delivery: model.Delivery{EventID: c.id, Key: c.key, Body: make([]byte, c.bytes)}}
		if fresh := g.add(m, c.aborted); fresh != nil {
			groups = append(groups, fresh)
		}
	}
	var got []string
	for _, each := range groups {
		for _, m := range g.await(t.Context(), each) {
			got = append(got, m.EventID)
		}
		got = append(got, "|")
		g.end()
	}
	if want := "idle | a b c | keyed | abortable also | d e | f |"; strings.Join(got, " ") != want || g.underWay != 0 || len(g.open) != 0 {
		t.Errorf("got %v, want %s", got, want)
	}
}

// The server refuses a whole request for one bad entry, as EventBridge does for one that breaks its constraints.
func TestOneBadMessageFailsNoOther(t *testing.T) {
	r := newRig(t, conns.Config{})
	var requests atomic.Int32
	url, _ := r.serve(func(w http.ResponseWriter, req *http.Request) {
		requests.Add(1)
		var receipts []string
		for _, detail := range gjson.GetBytes(must(io.ReadAll(req.Body)), "Entries.#.Detail").Array() {
			id := gjson.Get(detail.Str, "id").Str
			if id == "bad" {
				http.Error(w, `{"__type":"ValidationException"}`, http.StatusBadRequest)
				return
			}
			receipts = append(receipts, `{"EventId":"`+id+`"}`)
		}
		fmt.Fprintf(w, `{"Entries":[%s]}`, strings.Join(receipts, ","))
	})
	to, of := r.target(busAt(url)), func(id string) *model.Delivery { return delivery(id, `{"id":"`+id+`"}`) }
	good := r.together(to, of("a"), of("b"))
	if good[0].Snippet != "EventId a" || good[1].Snippet != "EventId b" || !good[1].EgressIP.IsValid() || requests.Load() != 1 {
		t.Errorf("%d requests gave %+v", requests.Load(), good)
	}
	for i, got := range r.together(to, of("c"), of("bad"), of("d")) {
		[]verdict{delivered, {status: http.StatusBadRequest}, delivered}[i].check(t, got)
	}

	var started []results
	for i := range 200 {
		started = append(started, r.start(to, of(fmt.Sprint(i))))
	}
	for i, done := range started {
		if got := delivered.check(t, <-done); got.Snippet != fmt.Sprint("EventId ", i) {
			t.Errorf("message %d has the receipt %q", i, got.Snippet)
		}
	}
}
