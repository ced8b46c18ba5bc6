package api

import (
	"fmt"
	"testing"
)

func TestOnlyOutagesCountAs5xx(t *testing.T) {
	f := newFixture(t, func(c *config) { c.History, c.Replays = nil, nil })
	f.call("GET", endpointsPath, "").is(200)
	f.call("GET", endpointsPath+"/we_none", "").is(404)
	f.call("GET", "/v1/events", "").is(501)
	f.brokerDown.Store(true)
	f.call("POST", "/v1/events", `{"type":"a","data":1}`).is(503)
	f.http.Close() // waits for the handlers, which count after they answer

	var got [4]uint64
	for i := range got {
		got[i] = f.Metrics.GetOrCreateCounter(fmt.Sprintf(`hooklane_api_requests_total{class="%dxx"}`, i+2)).Get()
	}
	if want := [4]uint64{1, 0, 1, 1}; got != want {
		t.Errorf("counted %v from 2xx to 5xx, want %v", got, want)
	}
}
