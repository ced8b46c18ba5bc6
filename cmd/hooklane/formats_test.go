//go:build !race

package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// startApicurio returns the URL of a real schema registry.
func startApicurio(t *testing.T) string {
	needs(t, "java")
	launcher, err := filepath.Abs(root + "/deploy/dev/apicurio")
	must(t, err)
	if output, err := exec.CommandContext(t.Context(), launcher).CombinedOutput(); err != nil {
		lacks(t, "Apicurio: "+string(output))
	}
	registry := spawn(t, command(t, launcher, "0"))
	url := registry.await(`Listening on: (http://127.0.0.1:\d+)`)[0]
	eventually(t, "the registry to be ready", func() bool {
		answer, err := http.Get(url + "/health/ready")
		return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
	})
	return url + "/apis/ccompat/v6"
}

const platformTopics = `
events-start: earliest
events-topic:
  - &payments
    name: PREFIXavro
    format: avro
    types: [payment.*]
    id: $.meta.event_id
    type: $.meta.kind
    tenant: "{$.meta.mode}:{$.meta.merchant}"
    created_at: $.meta.ts
    resource_id: $.body.order_id
    data: $.body
  - {<<: *payments, name: PREFIXprotobuf, format: protobuf}
  - {<<: *payments, name: PREFIXjson, format: json}
  - {name: PREFIXcloudevents, format: cloudevents, types: [payment.*], tenant: $.merchant}
`

func TestAPlatformsTopicsInEachFormat(t *testing.T) {
	c := newCluster(t)
	c.tenant = "test:42"
	python, registry := foreignClients(t)+"/python/bin/python", startApicurio(t)
	script, err := filepath.Abs("testdata/platform/produce.py")
	must(t, err)
	produce := func(version string) {
		spawn(t, command(t, python, "-B", script, c.brokers, registry, c.prefix, version)).succeed()
	}
	for _, topic := range []string{"avro", "protobuf", "json", "cloudevents"} {
		c.createTopic(topic)
	}
	config := tempFile(t, strings.ReplaceAll(platformTopics, "PREFIX", c.prefix)+
		fmt.Sprintf("schema-registry: %s\nbrokers: %s\ntopic-prefix: %s\n", registry, c.brokers, c.prefix))
	c.start("--config", config)
	r := c.newReceiver()
	endpoint := c.register(r)

	produce("first")
	const avro = `"order_id":"A-17","amount":{"value":"-12345678901234567.80","currency":"EUR"},"sequence":9007199254740993,` +
		`"note":"é","day":"2026-03-04","receipt":"/wA="}`
	const protobuf = `{"orderId":"A-17","amount":{"cents":"9007199254740993","currency":"EUR"},"status":"PAID","receipt":"/wA="}`
	expect := func(id, data string) {
		t.Helper()
		const form = `{"id":%q,"type":"payment.made","created_at":"2026-03-04T05:06:07.123Z","data":%s,"resource_id":"A-17"}`
		if got, want := r.await(id, http.StatusOK), fmt.Sprintf(form, id, data); got.body != want || got.contentType != "application/json" {
			t.Errorf("got  %+v\nwant %s", got, want)
		}
	}
	expect("avro-first-paym", "{"+avro)
	expect("protobuf-first-paym", protobuf)
	expect("json-first-paym", `{"order_id":"A-17","sequence":9007199254740993}`)
	first := c.awaitJSON("/v1/events?resource_id=A-17", "data.#", "5").Get("data.#.id").Array()
	var sources []string
	for _, id := range c.awaitJSON("/v1/events?tag=first-paym", "data.#", "2").Get("data.#.id").Array() {
		body := gjson.Parse(r.await(id.Str, http.StatusOK).body)
		sources = append(sources, body.Get("cloudevent.source").Str)
		const want = `["2026-03-04T05:06:07.123Z",12,"first-paym","A-17","test:42"]`
		if got := body.Get("[created_at,data.total,cloudevent.id,cloudevent.subject,cloudevent.merchant]").Raw; got != want {
			t.Errorf("a CloudEvent became %s", body)
		}
	}
	if slices.Sort(sources); !slices.Equal(sources, []string{"/to_binary", "/to_structured"}) {
		t.Errorf("the sources are %q", sources)
	}

	preview := spawn(t, hooklane(t, "events", "preview", c.prefix+"protobuf", "--config", config, "--json"))
	preview.succeed()
	routed := gjson.Get(preview.output(), `..#(result=="routed")`)
	if routed.Get("body").Raw != r.attempts("protobuf-first-paym")[0].body || !strings.HasSuffix(endpoint, "/"+routed.Get("endpoints.0.id").Str) ||
		!strings.Contains(preview.output(), "1 excluded") {
		t.Errorf("the preview printed %s", preview.output())
	}

	produce("changed")
	expect("avro-changed-paym", `{"coupon":"X",`+avro)
	expect("protobuf-changed-paym", strings.Replace(protobuf, "receipt", "proof", 1))
	c.awaitMetric(`hooklane_events_total{result="routed"}`, 10)
	c.awaitMetric(`hooklane_events_total{result="excluded"}`, 10)
	c.awaitMetric("hooklane_events_total", 20)
	c.awaitJSON("/v1/events", "data.#", "10")
	c.stop()

	c.start("--config", config)
	c.post(http.StatusAccepted, endpoint+"/replay", `{"from":"2020-01-01","only_failed":false}`)
	for _, id := range first {
		eventually(t, id.Str+" to come again", func() bool { return len(r.attempts(id.Str)) > 1 })
		if got := r.attempts(id.Str); got[1].body != got[0].body {
			t.Errorf("the replay sent %s, not %s", got[1].body, got[0].body)
		}
	}
	if r.gotBody("risk") {
		t.Error("an internal field or record was sent")
	}
	c.stop()
}
