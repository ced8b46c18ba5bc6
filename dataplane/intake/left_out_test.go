package intake

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hooklane/dataplane/catalog/catalogtest"
	"hooklane/internal/model"
	"hooklane/internal/source"
	"hooklane/internal/stream"
)

func (r *rig) readsTopics(definitions ...string) {
	r.sources = source.Set{}
	for _, text := range definitions {
		s := new(source.Source)
		catalogtest.Must(r.t, s.UnmarshalText([]byte(text)))
		r.sources[s.Name] = s
	}
}

// deadLetters returns each one's reason, tenant and event id.
func (r *rig) deadLetters() (all []string) {
	for _, record := range r.All(r.Names.Dead) {
		d, err := model.DecodeDead(record.Value)
		catalogtest.Must(r.t, err)
		all = append(all, strings.TrimSpace(string(d.Reason)+" "+d.Tenant+" "+d.EventID))
	}
	return all
}

func TestRecordsOutsideATopicsTypesAreOnlyCounted(t *testing.T) {
	r := newRig(t)
	r.subscribe("we_a", "*")
	r.readsTopics("mapped;type=$.kind;tenant=$.shop;id=$.id;types=order.*|refund.made", "plain;types=order.*", "raw:raw;types=order.*")
	on := func(topic, value string) stream.Record {
		return stream.Record{Topic: topic, Key: []byte("m"), Value: []byte(value)}
	}
	empty := on("raw", "")
	empty.Headers = []stream.Header{{Key: "type", Value: []byte("risk.scored")}}
	excluded := []stream.Record{
		on("mapped", `{"kind":"risk.scored","shop":"m","id":"x"}`), on("mapped", `{"kind":"risk.scored"}`),
		on("mapped", `{"kind":"not a name","shop":"m"}`), on("mapped", `{"kind":"risk.scored","shop":"m","cut`),
		on("mapped", `{"kind":"risk.scored","shop":"m","x":"`+strings.Repeat("x", catalogtest.MaxEventBytes)+`"}`),
		on("plain", eventOf("y", "risk.scored")), on("plain", `{"Type":"risk.scored"}`), empty,
	}
	catalogtest.Must(t, r.router().route(t.Context(), append(excluded,
		on("mapped", `{"kind":"Order.paid","shop":"m","id":"a"}`), on("plain", eventOf("b", "order.paid")),
		on("mapped", `{"kind":"refund.made","shop":"n","id":"a.b"}`), on("mapped", `{"shop":"o"}`),
	)))
	if got := r.routes()["we_a"]; got != "ab" || r.counted("excluded") != len(excluded) {
		t.Errorf("delivered %q, and excluded %d of %d", got, r.counted("excluded"), len(excluded))
	}
	if got, want := r.deadLetters(), []string{"event_invalid n", "event_invalid o"}; !slices.Equal(got, want) {
		t.Errorf("the dead letters are %q, want %q", got, want)
	}
}

func TestAnotherEventUnderAUsedIDIsADeadLetter(t *testing.T) {
	r := newRig(t)
	r.subscribe("we_a", "*")
	r.readsTopics("raw:raw")
	raw := func(value string) stream.Record {
		headers := []stream.Header{{Key: "id", Value: []byte("r")}, {Key: "type", Value: []byte("t")}}
		return stream.Record{Topic: "raw", Key: []byte("m"), Value: []byte(value), Headers: headers}
	}
	catalogtest.Must(t, r.router().route(t.Context(), append(fetchOf("m",
		`{"id":"a","type":"t","data":1}`,
		`{"data":1, "type":"t", "id":"a", "created_at":"2026-11-02T09:15:00Z", "metadata":{"try":2}}`,
		`{"id":"a","type":"t","data":2}`, `{"id":"a","type":"u","data":1}`, `{"id":"a","type":"t","payload":1}`,
		`{"id":"a","type":"t","data":1,"resource_id":"other"}`, `{"id":"a","type":"t","data":1}`,
	), raw("<a/>"), raw("<b/>"), raw("<a/>"))))
	want := append(slices.Repeat([]string{"id_reused m a"}, 4), "id_reused m r")
	if got := r.deadLetters(); !slices.Equal(got, want) || r.routes()["we_a"] != "ar" || r.counted("repeated") != 3 {
		t.Errorf("delivered %q with %d repeats, and the dead letters are %q", r.routes()["we_a"], r.counted("repeated"), got)
	}
}

func TestALaggingIntakeKeepsADeletedTenantsRecordsFromTheNextHolder(t *testing.T) {
	r, now := newRig(t), time.Now()
	at := func(offset int64, ahead time.Duration, value string) stream.Record {
		return stream.Record{Topic: r.Names.Events, Offset: offset, Time: now.Add(ahead), Key: []byte("m"), Value: []byte(value)}
	}
	r.subscribe("we_old", "*")
	rt := r.router()
	catalogtest.Must(t, rt.route(t.Context(), []stream.Record{at(0, 0, eventOf("a", "t"))}))

	r.PutEndpoint("we_old", model.Endpoint{Tenant: "m", Status: model.StatusDeleted})
	r.Put(model.Config{Kind: model.ConfigTenant, ID: "m", Tenant: &model.Tenant{Erasure: &model.Erasure{
		At: model.MillisOf(now), Topics: map[string]model.TopicEnd{r.Names.Events: {Offsets: []int64{4}, Latest: model.MillisOf(now.Add(time.Hour))}},
	}}})
	r.Put(model.Config{Kind: model.ConfigTenant, ID: "m", Tenant: &model.Tenant{Weight: 2}}) // as an older API writes it
	r.subscribe("we_next", "*")
	catalogtest.Must(t, r.Catalog.Sync(catalogtest.Context(t)))
	catalogtest.Must(t, rt.route(t.Context(), []stream.Record{
		at(1, -time.Hour, eventOf("x", "t")), at(2, time.Hour, eventOf("y", "t")), at(3, 0, `{"private":`),
		at(4, 0, eventOf("a", "t")), at(5, -time.Hour, eventOf("b", "t")),
		at(0, 2*time.Hour, eventOf("c", "t")), // the topic was recreated
	}))
	if got := r.routes()["we_next"]; got != "abc" || r.counted("erased") != 3 || r.Count(r.Names.Dead) != 0 {
		t.Errorf("delivered %q; %d are erased and %d dead", got, r.counted("erased"), r.Count(r.Names.Dead))
	}
}

func TestAnErasureThatReachesAheadHoldsOnlyOnItsOwnTopic(t *testing.T) {
	for identity, want := range map[string]string{"cluster/events/01": "", "cluster/events/02": "a"} {
		r, now := newRig(t), time.Now()
		end := model.TopicEnd{Offsets: []int64{4}, Latest: model.Never, Identity: "cluster/events/01"}
		r.Put(model.Config{Kind: model.ConfigTenant, ID: "m", Tenant: &model.Tenant{
			Erasure: &model.Erasure{At: model.MillisOf(now), Topics: map[string]model.TopicEnd{r.Names.Events: end}},
		}})
		r.subscribe("we_next", "*")
		rt := r.router()
		rt.identities = map[string]string{r.Names.Events: identity}
		catalogtest.Must(t, rt.route(t.Context(), []stream.Record{
			{Topic: r.Names.Events, Offset: 0, Time: now.Add(-time.Second), Key: []byte("m"), Value: []byte(eventOf("x", "t"))},
			{Topic: r.Names.Events, Offset: 1, Time: now.Add(time.Second), Key: []byte("m"), Value: []byte(eventOf("a", "t"))},
		}))
		if got := r.routes()["we_next"]; got != want {
			t.Errorf("on %s, delivered %q, want %q", identity, got, want)
		}
	}
}

func TestAPayloadHasTheSameSpareEnvelopeWithAndWithoutAContract(t *testing.T) {
	r := newRig(t)
	r.subscribe("we_a", "*")
	const event = `{"id":"a","type":"t","created_at":"2026-11-02T09:15:00Z"`
	catalogtest.Must(t, r.router().route(t.Context(), slices.Concat(
		fetchOf("m", event+`,"payload":[1]}`), fetchOf("m", event+`,"payload":[1],"metadata":{},"endpoint":"we_a"}`),
	)))
	all := r.deliveries()
	if len(all) != 2 || slices.ContainsFunc(all, func(d model.Delivery) bool { return d.Envelope != event+"}" || string(d.Body) != "[1]" }) {
		t.Errorf("delivered %+v", all)
	}
}
