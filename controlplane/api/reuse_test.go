package api

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/controlplane/replay"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

func TestAnotherEventUnderAUsedKeyGetsAnotherID(t *testing.T) {
	f := newFixture(t)
	for path, idPath := range map[string]string{eventsPath: "id", batchPath: "ids.0"} {
		id := func(event string) string {
			if path == batchPath {
				event = `{"events":[` + event + `]}`
			}
			return f.call("POST", path, event, idempotencyHeader, "k").is(202).get(idPath)
		}
		ids := []string{id(`{"type":"a","data":1}`), id(`{"type":"a","data":2}`), id(`{"type":"b","data":1}`), id(`{"type":"a","payload":1}`)}
		if retried := id(`{"data":1,"type":"a","created_at":"2026-11-02T09:15:00Z"}`); retried != ids[0] {
			t.Errorf("%s: a retry got %s, not %s", path, retried, ids[0])
		}
		if slices.Sort(ids); len(slices.Compact(slices.Clone(ids))) != len(ids) {
			t.Errorf("%s: different events got the ids %v", path, ids)
		}
	}
}

func TestAReusedTenantIDHasNoIdempotencyKeys(t *testing.T) {
	f := newFixture(t)
	for _, header := range []string{"acme", "-"} {
		create := func(path, body string) string {
			return f.call("POST", path, body, idempotencyHeader, path+header, tenantHeader, header).is(201).get("id")
		}
		const endpoint, keysPath = `{"tenant":"acme","url":"https://hooks.example/in","verify":false}`, "/v1/tenants/acme/keys"
		oldEndpoint, oldKey := create(endpointsPath, endpoint), create(keysPath, `{"scopes":["event:write"]}`)
		f.call("DELETE", "/v1/tenants/acme", "").is(204)
		next := create(endpointsPath, endpoint)
		if next == oldEndpoint || next != create(endpointsPath, endpoint) || create(keysPath, `{"scopes":["event:write"]}`) == oldKey {
			t.Errorf("with the tenant header %q, the next holder got an answer of the old one's, or lost its own", header)
		}
	}
}

func TestADeletedTenantsRecordsFromRawTopicsAreWithheld(t *testing.T) {
	var mapped event.Mapping
	if err := mapped.Set("tenant", "$.shop"); err != nil {
		t.Fatal(err)
	}
	f := newFixture(t, func(c *config) {
		c.Replays = replay.New(replay.Config{Nodes: nodesReading(source.Set{
			"raw": {Topic: source.Topic{Raw: &event.Mapping{}}}, "mapped": {Topic: source.Topic{Raw: &mapped}},
		})})
	})
	named := func(tenant, value string) string {
		return deadPath + "/" + f.addDeadLetter("order-1", model.Dead{Topic: "raw", Tenant: tenant, Value: []byte(value)})
	}
	letters := []string{
		named("acme", "private"), f.buryRecord("mapped", "order-1", `{"shop":"acme","private`),
		f.buryRecord("raw", "order-1", "private"), f.buryRecord("removed", "order-1", "private"),
	}
	others := []string{named("other", "kept"), f.buryRecord("mapped", "order-1", `{"shop":"other","kept`)}
	must(t, f.Stream.Produce(t.Context(), []stream.Record{{Topic: f.Names.Events, Key: []byte("acme"), Value: []byte("private")}}))
	f.call("DELETE", "/v1/tenants/acme", "").is(204)
	// A node that lags gives up on that record only now.
	lagging := model.Dead{Time: model.MillisOf(time.Now().Add(time.Minute)), Topic: f.Names.Events, Value: []byte("private")}
	lagging.Partition = f.records(f.Names.Events)[0].Partition
	for _, letter := range append(letters, deadPath+"/"+f.addDeadLetter("acme", lagging)) {
		f.call("GET", letter, "").is(200, "preview", "null", "value", "")
		f.call("POST", letter+"/resend", corrected(`{"tenant":"acme","type":"a","data":1}`)).fails(410, "payload_erased", "", "deleted")
	}
	for _, letter := range others {
		if value := f.call("GET", letter, "").is(200, "tenant", "other").get("value"); !strings.Contains(value, "kept") {
			t.Errorf("another tenant's record shows %q", value)
		}
	}
}

func TestAnEventUnderAUsedIDIsResentOnlyUnderAnother(t *testing.T) {
	f := newFixture(t)
	dead := model.Dead{Reason: "id_reused", Topic: f.Names.Events, Tenant: "acme", EventID: "a", Value: []byte(`{"id":"a","type":"t","data":2}`)}
	resend := deadPath + "/" + f.addDeadLetter("acme", dead) + "/resend"
	f.call("POST", resend, "").fails(409, "cannot_resend", "", "an id of its own")
	f.call("POST", resend, corrected(`{"id":"b","type":"t","data":2}`)).is(202, "event_id", "b")
}
