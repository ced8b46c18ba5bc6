//go:build !race

package main

import (
	"strings"
	"testing"
)

func TestAProducersFirstSteps(t *testing.T) {
	c := newCluster(t)
	needs(t, "kcat")
	c.start()
	r := c.newReceiver()
	c.register(r)
	d := newDesk(t)
	d.write("hooklane-data/admin.key", c.adminKey)
	define, _, _ := strings.Cut(codeBlocks(t, "docs/reference/api.md", "API reference", "sh")[0], "\n")
	publish, lookUp, _ := strings.Cut(codeBlocks(t, "docs/guides/publishing.md", "Publish an event", "sh")[0], "\napi /v1/events/")
	here := strings.NewReplacer("http://127.0.0.1:8080", c.api, "127.0.0.1:9092", c.brokers, "hooklane.events", c.prefix+"events")

	d.run(here.Replace(define + "\n" + publish))
	r.awaitDelivered("A-17-paid")
	c.awaitMetric(`hooklane_events_total{result="repeated"}`, 1) // so both ways in gave the same event
	c.awaitJSON("/v1/events/A-17-paid/deliveries", "data.0.status", "delivered")
	if printed := d.run(here.Replace(define + "\napi /v1/events/" + lookUp)); !strings.Contains(printed, `"status":"delivered"`) {
		t.Errorf("the look-up printed %s", printed)
	}
}
