package replay

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/event"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// fixture takes the steps of jobs one by one, and plays the node and the recorder.
type fixture struct {
	*Service
	t      *testing.T
	writer *history.Writer
	start  model.Millis // of the endpoints, and of their events
	offset int64
	sent   []model.Delivery
	// late makes all that is recorded happen now, whatever its timestamp. Otherwise an event
	// is read at its timestamp, and has its first attempt then.
	late bool
}

// sink keeps the deliveries that are produced.
type sink struct {
	stream.Stream
	f *fixture
}

func (s sink) Produce(_ context.Context, records []stream.Record) error {
	for _, r := range records {
		var d model.Delivery
		must(s.f.t, d.Decode(slices.Clone(r.Value)))
		s.f.sent = append(s.f.sent, d)
	}
	return nil
}

func newFixture(t *testing.T) *fixture {
	s, names := streamtest.Local(t)
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	r, err := registry.Open(t.Context(), registry.Config{Path: filepath.Join(t.TempDir(), "db"), Stream: s, Names: names, Partitions: 4, Sealer: sealer})
	must(t, err)
	h, err := history.Open(history.Config{Path: filepath.Join(t.TempDir(), "h"), KeepAttempts: 48 * time.Hour, KeepPayloads: 2 * time.Hour})
	must(t, err)
	done := make(chan error)
	go func() { done <- r.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-done); must(t, r.Close()); must(t, h.Close()) })
	f := &fixture{t: t, writer: h.NewWriter(r.Store().DataKeys), start: now().Add(-time.Hour)}
	f.Service = New(Config{
		Registry: r, Store: r.Store(), History: h, Stream: sink{s, f}, Names: names,
		Nodes: func() (source.Set, time.Duration) { return nil, time.Hour },
		Rate:  5, MaxRate: 20, Step: time.Nanosecond,
	})
	return f
}

// endpoint is named after its tenant.
func (f *fixture) endpoint(tenant string, status model.Status) {
	row := &registry.ImportRow{Tenant: tenant, ID: tenant, Created: f.start, Edit: func(e *registry.Endpoint) error {
		e.Events, e.Status = []string{"order.*"}, status
		return nil
	}}
	must(f.t, f.cfg.Registry.Import(f.t.Context(), []*registry.ImportRow{row}, false))
}

// event records one at the next millisecond and, unless status is empty, its delivery.
func (f *fixture) event(tenant, id, eventType string, status model.DeliveryStatus, fault model.Fault) {
	e, err := event.Parse(fmt.Appendf(nil, `{"tenant":%q,"id":%q,"type":%q,"payload":%[2]q}`, tenant, id, eventType), 1<<20)
	must(f.t, err)
	at := f.start + model.Millis(f.offset) + 1
	if f.record(&e, at); status != "" {
		f.attempt(&model.Delivery{Tenant: tenant, Endpoint: tenant, EventID: id, EventTime: at}, status, fault)
	}
}

func (f *fixture) record(e *event.Event, stamp model.Millis) {
	f.offset++
	f.writer.Clock = stamp.Time
	if f.late {
		f.writer.Clock = time.Now
	}
	f.writer.Add(f.writer.ReadEvent(e, &stream.Record{Time: stamp.Time(), Offset: f.offset}, 1))
	f.writer.Clock = time.Now
}

func (f *fixture) attempt(d *model.Delivery, status model.DeliveryStatus, fault model.Fault) {
	f.offset++
	at := d.EventTime
	if f.late || d.Prior > 0 || d.Origin != 0 {
		at = now()
	}
	f.writer.Add(f.writer.ReadOutcome(&model.Outcome{
		Kind: model.OutcomeAttempt, Time: at, Tenant: d.Tenant, Endpoint: d.Endpoint, Status: status,
		EventID: d.EventID, EventType: d.EventType, EventTime: d.EventTime,
		AttemptID: fmt.Sprint("att_", f.offset), Attempts: d.Prior + 1, Result: model.Result{StartedAt: at.Time(), Fault: fault},
	}, 0, f.offset))
}

func (f *fixture) begin(tenant string, r store.ReplayRequest) string {
	if r.To == 0 {
		r.To = now()
	}
	job := &store.Replay{Scope: tenancy.Only(tenant), Endpoint: tenant, ReplayRequest: r}
	if tenant == "" {
		job.Scope = tenancy.All()
	}
	must(f.t, f.Start(f.t.Context(), job))
	return job.ID
}

func (f *fixture) job(id string) store.Replay {
	job, err := f.cfg.Store.Replays.Get(f.t.Context(), tenancy.All(), id)
	must(f.t, err)
	return job
}

// steps takes one step of each job.
func (f *fixture) steps() {
	must(f.t, f.writer.Flush(f.t.Context()))
	time.Sleep(time.Millisecond) // when the next is due
	jobs, err := f.cfg.Store.Replays.Claim(f.t.Context(), 100, time.Hour)
	must(f.t, err)
	for i := range jobs {
		f.step(f.t.Context(), &jobs[i])
	}
}

// round takes one step of each job, and returns what was sent. If taken, that is then delivered.
func (f *fixture) round(taken bool) (ids []string) {
	f.sent = nil
	f.steps()
	_, retryWindow := f.cfg.Nodes()
	for _, d := range f.sent {
		if string(d.Body) != `"`+d.EventID+`"` || d.Origin != model.OriginReplay || d.Deadline.Sub(d.Made).Round(time.Minute) != retryWindow {
			f.t.Errorf("sent %+v", d)
		}
		if ids = append(ids, d.EventID); taken {
			f.attempt(&d, model.DeliveryDelivered, "")
		}
	}
	return ids
}

func (f *fixture) finish(id string) (ids []string) {
	for range 100 {
		if ids = append(ids, f.round(true)...); f.job(id).Status != store.JobRunning {
			return ids
		}
	}
	f.t.Fatalf("still %+v", f.job(id))
	return nil
}

func (f *fixture) failures(n int) {
	f.endpoint("acme", model.StatusEnabled)
	for i := range n {
		f.event("acme", fmt.Sprint(i), "order.paid", model.DeliveryFailed, model.FaultTimeout)
	}
}

func TestWhatAReplaySelects(t *testing.T) {
	for want, request := range map[string]store.ReplayRequest{
		"[pending dns timeout]":                  {OnlyFailed: true},
		"[pending dns]":                          {OnlyFailed: true, Fault: model.FaultDNS},
		"[pending dns timeout missed]":           {OnlyFailed: true, IncludeMissing: true},
		"[delivered pending dns timeout]":        {},
		"[delivered pending dns timeout missed]": {IncludeMissing: true},
		"[dns timeout]":                          {From: 5, To: 9},
	} {
		f := newFixture(t)
		f.start = f.start.Add(-time.Second)
		f.event("acme", "too_early", "order.paid", "", "")
		f.event("acme", "missed", "order.paid", "", "")
		f.start, f.offset = f.start.Add(time.Second), 0
		f.endpoint("acme", model.StatusEnabled)
		f.event("acme", "delivered", "order.paid", model.DeliveryDelivered, "")
		f.event("acme", "pending", "order.paid", model.DeliveryPending, model.FaultDNS)
		f.event("acme", "dns", "order.paid", model.DeliveryFailed, model.FaultDNS)
		f.event("acme", "timeout", "order.paid", model.DeliveryFailed, model.FaultTimeout)
		f.event("acme", "missed", "order.paid", "", "")
		f.event("acme", "missed", "order.paid", "", "")
		f.event("acme", "unwanted", "user.new", "", "")
		f.event("other", "foreign", "order.paid", "", "")
		if request.To != 0 {
			request.From, request.To = f.start+request.From, f.start+request.To
		}
		if got := fmt.Sprint(f.finish(f.begin("acme", request))); got != want {
			t.Errorf("%+v: got %s, want %s", request, got, want)
		}
	}
}

func TestAReplayRampsWhileItsEndpointKeepsUp(t *testing.T) {
	f := newFixture(t)
	f.failures(600)
	id := f.begin("acme", store.ReplayRequest{From: f.start, To: f.start + 1201, OnlyFailed: true})
	rounds := func(n int, taken bool) (sizes []int) {
		for range n {
			sizes = append(sizes, len(f.round(taken)))
		}
		return sizes
	}
	same(t, "keeping up", rounds(16, true), 5, 5, 5, 5, 5, 10, 10, 10, 10, 10, 20, 20, 20, 20, 20, 20)
	same(t, "stalled", rounds(6, false), 20, 20, 20, 20, 0, 0)
	if job := f.job(id); job.Sent != 275 || int(ProgressOf(&job).Share*100) != 45 || job.Message == "" {
		t.Errorf("got %+v at %v", job, ProgressOf(&job).Share)
	}
}

func TestAReplayOutlastsRunsThatAreNeverAttempted(t *testing.T) {
	f := newFixture(t)
	f.failures(40)
	f.cfg.Nodes = func() (source.Set, time.Duration) { return nil, 0 }
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true})
	for range 8 {
		f.round(false)
	}
	same(t, "sent", []int64{f.job(id).Sent}, 40)
}

func TestAnotherReplicaGoesOnAfterACrash(t *testing.T) {
	f := newFixture(t)
	f.failures(12)
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true})
	same(t, "the first step", f.round(true), "0", "1", "2", "3", "4")
	time.Sleep(time.Millisecond)                                 // when the next step is due
	stalled, err := f.cfg.Store.Replays.Claim(t.Context(), 1, 0) // its lease is over at once
	must(t, err)
	same(t, "the next replica's", f.round(true), "5", "6", "7", "8", "9")
	stalled[0].Status = store.JobFailed
	must(t, f.cfg.Store.Replays.SaveStep(t.Context(), &stalled[0], nil))
	same(t, "the rest", f.finish(id), "10", "11")
	if job := f.job(id); job.Status != store.JobCompleted || job.Sent != 12 {
		t.Errorf("got %+v", job)
	}
}

func TestACancelledReplaySendsNoMore(t *testing.T) {
	f := newFixture(t)
	f.failures(12)
	id := f.begin("", store.ReplayRequest{OnlyFailed: true})
	same(t, "before", slices.Concat(f.round(true), f.round(true)), "0", "1", "2", "3", "4")
	_, err := f.cfg.Store.Replays.Cancel(t.Context(), tenancy.All(), id)
	must(t, err)
	same(t, "after", f.round(true))
}

func TestAReplayAcrossTenants(t *testing.T) {
	f := newFixture(t)
	for tenant, status := range map[string]model.Status{"a": model.StatusEnabled, "b": model.StatusPaused, "c": model.StatusDisabled} {
		f.endpoint(tenant, status)
		f.event(tenant, tenant+"_dns", "order.paid", model.DeliveryFailed, model.FaultDNS)
		f.event(tenant, tenant+"_tls", "order.paid", model.DeliveryFailed, model.FaultTLS)
	}
	id := f.begin("", store.ReplayRequest{OnlyFailed: true, Fault: model.FaultDNS})
	same(t, "sent", slices.Sorted(slices.Values(f.finish(id))), "a_dns", "b_dns")
	same(t, "counted", []int64{f.job(id).Sent, f.job(id).Scanned}, 2, 4)
}

func TestExpiredPayloadsAreCounted(t *testing.T) {
	f := newFixture(t)
	f.start = f.start.Add(-3 * time.Hour)
	f.failures(3)
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true})
	same(t, "sent", f.finish(id))
	same(t, "expired", []int64{f.job(id).Expired}, 3)
}

func TestAReplayWaitsForTheHistory(t *testing.T) {
	f := newFixture(t)
	f.failures(1)
	topics, outcomes := f.cfg.Stream.(sink).Stream, f.cfg.Names.Outcomes
	must(t, topics.Produce(t.Context(), streamtest.Numbered(outcomes, 0, 1)))
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true})
	same(t, "while it is behind", slices.Concat(f.round(true), f.round(true)))

	recorder, err := topics.Join(t.Context(), stream.Group{Name: f.cfg.Names.HistoryGroup, Topics: []string{outcomes}})
	must(t, err)
	defer recorder.Close()
	must(t, recorder.Commit(t.Context(), streamtest.After(streamtest.Poll(t, recorder, 1))))
	same(t, "then", f.finish(id), "0")
}

func TestWhatAFilterPassesOverUsesNoneOfTheRate(t *testing.T) {
	f := newFixture(t)
	f.failures(100)
	_, err := f.cfg.Registry.UpdateEndpoint(t.Context(), tenancy.Only("acme"), "acme", func(e *registry.Endpoint) error {
		e.Format = &model.PayloadFormat{Filter: `int(event.id) % 7 == 0`}
		return nil
	})
	must(t, err)
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true})
	same(t, "the first step", f.round(true), "0", "7", "14", "21", "28")
	same(t, "the rest", f.finish(id), "35", "42", "49", "56", "63", "70", "77", "84", "91", "98")
	same(t, "counted", []int64{f.job(id).Sent, f.job(id).Scanned}, 15, 100)
}

func TestADeadLettersOwnBytesGoOnlyToAnEndpointWithNoForm(t *testing.T) {
	f := newFixture(t)
	f.start = f.start.Add(-3 * time.Hour) // its payload has expired
	f.failures(1)
	must(t, f.writer.Flush(t.Context()))
	letter := &model.Dead{Tenant: "acme", Endpoint: "acme", EventID: "0", Value: []byte(`{"own":1}`)}
	to, err := f.cfg.Registry.Endpoint(t.Context(), tenancy.Only("acme"), "acme")
	must(t, err)
	must(t, f.ResendDeadLetter(t.Context(), letter, &to))
	to.Format = &model.PayloadFormat{Thin: true}
	if err := f.ResendDeadLetter(t.Context(), letter, &to); err == nil || len(f.sent) != 1 || string(f.sent[0].Body) != `{"own":1}` {
		t.Errorf("%v; sent %+v", err, f.sent)
	}
}

func TestFailedDeliveriesGoAheadWhileATopicIsHeld(t *testing.T) {
	f := newFixture(t)
	f.failures(2)
	f.event("acme", "missed", "order.paid", "", "")
	unread := &model.Delivery{Tenant: "acme", Endpoint: "acme", EventID: "unread", EventTime: f.start + 50}
	f.attempt(unread, model.DeliveryFailed, model.FaultTimeout)
	topics, events := f.cfg.Stream.(sink).Stream, f.cfg.Names.Events
	must(t, topics.Produce(t.Context(), streamtest.Numbered(events, 0, 1)))
	id := f.begin("acme", store.ReplayRequest{OnlyFailed: true, IncludeMissing: true})
	everything := f.begin("acme", store.ReplayRequest{})
	same(t, "while it is held", f.round(false), "0", "1")
	for i := range f.sent { // they fail again, and must not be sent a second time
		f.attempt(&f.sent[i], model.DeliveryFailed, model.FaultTimeout)
	}
	same(t, "while it stays held", slices.Concat(f.round(true), f.round(true)))
	job := f.job(id)
	if job.Status != store.JobRunning || job.Sent != 2 || job.Scanned != 2 || job.Expired != 0 || job.Message == "" {
		t.Errorf("while it is held: %+v", job)
	}
	_, err := f.cfg.Store.Replays.Cancel(t.Context(), tenancy.All(), everything)
	must(t, err)

	e, err := event.Parse([]byte(`{"tenant":"acme","id":"unread","type":"order.paid","payload":"unread"}`), 1<<20)
	must(t, err)
	f.record(&e, unread.EventTime)
	recorder, err := topics.Join(t.Context(), stream.Group{Name: f.cfg.Names.HistoryGroup, Topics: []string{events}})
	must(t, err)
	defer recorder.Close()
	must(t, recorder.Commit(t.Context(), streamtest.After(streamtest.Poll(t, recorder, 1))))
	same(t, "then", f.finish(id), "missed", "unread")
}
