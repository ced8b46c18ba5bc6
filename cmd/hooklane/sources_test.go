package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/sr"

	"hooklane/internal/stream"
	"hooklane/internal/stream/kafka"
	"hooklane/internal/testutil/registrytest"
)

// createTopic stands for the platform, and returns the topic's full name.
func (c cluster) createTopic(name string) string {
	broker, err := kafka.Open(c.t.Context(), kafka.Config{Brokers: []string{c.brokers}})
	must(c.t, err)
	defer broker.Close()
	must(c.t, broker.Ensure(c.t.Context(), stream.Topic{Name: c.prefix + name, Partitions: 2, Retention: time.Hour}))
	return c.prefix + name
}

// writeRaw writes one record, whose value may hold line feeds.
func (c cluster) writeRaw(topic, key, value string, headers ...string) {
	args := []string{"-P", "-k", key}
	for _, h := range headers {
		args = append(args, "-H", h)
	}
	c.kcat("", topic, append(args, tempFile(c.t, value))...)
}

func TestARawTopicFromItsFirstStartOn(t *testing.T) {
	c := newCluster(t)
	c.flags = append(c.flags, "--events-topic", c.prefix+"outbox:raw")
	spawn(t, c.command("--events-start", "latest")).fail("topic " + c.prefix + "outbox does not exist")
	c.createTopic("outbox")
	spawn(t, c.command()).fail("--events-start is required")
	c.writeRaw("outbox", testTenant, "{}", "id=history", "type=t")
	c.start("--events-start", "Latest")
	r := c.newReceiver()
	c.register(r)
	c.stop()

	const xml = "<a>\r\n\xe9\x00</a>\n"
	c.writeRaw("outbox", testTenant, xml, "ID=between", "Type=t", "Content-Type=text/xml; charset=latin1")
	c.start()
	c.writeRaw("outbox", testTenant, `{"schema":{"type":"string"},"payload":"{}"}`, "id=wrapped", "type=t")
	c.writeRaw("outbox", `"`+testTenant+`"`, fragileData, `id="quoted"`, "type=t")
	for id, want := range map[string]webhook{
		"between": {body: xml, contentType: "text/xml; charset=latin1"},
		"quoted":  {body: fragileData, contentType: "application/json"},
	} {
		if got := r.await(id, http.StatusOK); got.body != want.body || got.contentType != want.contentType {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if dead := c.kcat("", "dead", "-C", "-c", "1"); !strings.Contains(dead, "value.converter") {
		t.Errorf("the dead topic holds %s", dead)
	}
	c.awaitMetric("hooklane_events_total", 3)
	r.expectNone("history", "wrapped")
	c.stop()
}

func TestTheDocumentedMappingAndARewind(t *testing.T) {
	c, began := newCluster(t), time.Now().Add(-time.Minute).Format(time.RFC3339)
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(readText(t, root+"/docs/guides/own-topics.md"))[1]
	for _, topic := range []string{"shop.events", "outbox.event.order", "legacy.orders"} {
		example = strings.Replace(example, topic, c.createTopic(topic), 1)
	}
	config := tempFile(t, example+"log-format: text\nbrokers: "+c.brokers+"\ntopic-prefix: "+c.prefix)
	c.start("--config", config)
	first := c.newReceiver()
	c.register(first)
	const body = `{"meta": {"event_id": 7}, "merchant": {"id": "` + testTenant + `"}}`
	for range 2 {
		c.writeRaw("legacy.orders", "A-17", body, "event-type=order.paid")
	}
	c.awaitMetric(`hooklane_events_total{result="repeated"}`, 1)
	first.awaitDelivered("7")

	second := c.newReceiver()
	c.register(second)
	rewind := func(flags ...string) string {
		run := spawn(t, hooklane(t, append([]string{"rewind", "--config", config, "--to", began}, flags...)...))
		run.succeed()
		return run.output()
	}
	eventually(t, "the node to commit", func() bool { return strings.Contains(rewind("--dry-run"), "records     2\n") })
	if summary := rewind("--tenant", testTenant); !strings.Contains(summary, "1 routed, 0 unmatched, 0 early, 1 repeated, 0 unusable\ndeliveries  2\n") {
		t.Errorf("the rewind printed %s", summary)
	}
	if got := second.await("7", http.StatusOK).body; got != body {
		t.Errorf("got %s", got)
	}
	eventually(t, "the event to come again", func() bool { return len(first.attempts("7")) == 2 })
	c.awaitMetric("hooklane_events_total", 2)
	spawn(t, hooklane(t, "rewind", "--config", config, "--to", began, "--tenant", "m_24")).fail("m_24 has no endpoints")
	c.stop()
}

func TestBadEventSettingsNameThemselves(t *testing.T) {
	file := func(text string) string { return "--config=" + tempFile(t, "brokers: b\nevents-topic:\n"+text) }
	for want, args := range map[string][]string{
		"orders needs --brokers":          {"serve", "--events-topic=hooklane.events,orders"},
		"names orders twice":              {"serve", "--brokers=b", "--events-topic=orders", "--events-topic=orders:raw"},
		"hooklane.events is one of":       {"serve", "--brokers=b", "--events-topic=hooklane.events:raw"},
		"is not earliest or latest":       {"serve", "--events-start=beginning"},
		"--repeat-events must be":         {"serve", "--repeat-events=-1"},
		"topic orders: id must be key":    {"serve", file("- name: orders\n  id: meta.id")},
		"topic orders: typ is not one of": {"serve", file("  name: orders\n  typ: {header: kind}")},
		"one value for tenant on line 4":  {"serve", file("- name: orders\n  tenant: [key]")},
		"--brokers is required":           {"rewind", "--to=2020-01-01"},
		"missing flags: --to":             {"rewind", "--brokers=b"},
		"--to must be in the past":        {"rewind", "--brokers=b", "--to=2999-01-01"},
		"has no time zone":                {"rewind", "--brokers=b", "--to=2020-01-01 10:00"},
		"--tenant must not be empty":      {"rewind", "--brokers=b", "--to=2020-01-01", "--tenant="},
		`unknown key "lissen"`:            {"rewind", "--to=2020-01-01", file("lissen: 80")},
	} {
		if _, err := newParser(new(commands)).Parse(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

func TestTheClusterNamesATopicThatWaitsForTheRegistry(t *testing.T) {
	c := newCluster(t)
	registry, topic := registrytest.Start(t), c.createTopic("payments")
	registry.Status.Store(http.StatusBadGateway)
	c.start("--schema-registry", registry.URL, "--events-start", "earliest",
		"--events-topic", topic+";format=avro;types=*;type=const:paid")
	c.writeRaw("payments", testTenant, string(registry.Add(sr.TypeAvro, `"long"`).Frame([]byte{2})))
	eventually(t, "the topic to be named", func() bool {
		node := gjson.Get(c.get(c.api+"/v1/cluster"), "nodes.0")
		return strings.Contains(node.Get("problem").Str, topic) && !node.Get("ready").Bool()
	})
	registry.Status.Store(0)
	c.awaitJSON("/v1/cluster", "nodes.0.ready", "true")
	c.stop()
}
