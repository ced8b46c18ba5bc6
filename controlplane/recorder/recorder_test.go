package recorder

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"go.uber.org/goleak"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func background(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); must(t, <-done) })
	t.Cleanup(stop)
	return stop
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

// fixture is a running registry with one endpoint.
type fixture struct {
	Config
	t        testing.TB
	reported uint64
}

const endpointID = "we_1"

func newFixture(t testing.TB) *fixture {
	s, names := streamtest.Local(t)
	return newFixtureOn(t, s, names)
}

func newFixtureOn(t testing.TB, s stream.Stream, names stream.Names) *fixture {
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	broker, _ := s.(stream.Broker)
	r, err := registry.Open(t.Context(), registry.Config{
		Path: filepath.Join(t.TempDir(), "db"), Stream: s, Broker: broker, Names: names, Partitions: 4, Sealer: sealer,
	})
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	background(t, r.Run)
	must(t, r.CreateEndpoint(t.Context(), &registry.Endpoint{ID: endpointID, Tenant: "acme", Status: model.StatusEnabled}))
	return &fixture{t: t, Config: Config{Registry: r, Store: r.Store(), Stream: s, Names: names, Metrics: metrics.NewSet()}}
}

func (f *fixture) start() (stop func()) {
	return background(f.t, func(ctx context.Context) error { return Run(ctx, f.Config) })
}

func (f *fixture) count(name string) uint64 {
	return f.Metrics.GetOrCreateCounter("hooklane_recorder_" + name + "_total").Get()
}

// report writes outcomes, waits until they are recorded, and returns the endpoint.
func (f *fixture) report(values ...[]byte) registry.Endpoint {
	f.t.Helper()
	for _, value := range values {
		must(f.t, f.Stream.Produce(f.t.Context(), []stream.Record{{Topic: f.Names.Outcomes, Key: []byte(endpointID), Value: value}}))
		f.reported++
	}
	eventually(f.t, "the outcomes being read", func() bool { return f.count("outcomes") >= f.reported })
	e, err := f.Registry.Endpoint(f.t.Context(), tenancy.All(), endpointID)
	must(f.t, err)
	return e
}

func (f *fixture) setStatus(status model.Status) registry.Endpoint {
	e, err := f.Registry.UpdateEndpoint(f.t.Context(), tenancy.All(), endpointID, func(e *registry.Endpoint) error { e.Status = status; return nil })
	must(f.t, err)
	return e
}

func disableAt(revision int64) []byte {
	return (&model.Outcome{Kind: model.OutcomeDisable, Endpoint: endpointID, Revision: revision, Reason: model.ReasonGone}).Append(nil)
}

func healthAt(when time.Time, health model.HealthState) []byte {
	return (&model.Outcome{Kind: model.OutcomeHealth, Time: model.MillisOf(when), Endpoint: endpointID, Health: health}).Append(nil)
}

func TestDisableAppliesOnlyToTheJudgedRevision(t *testing.T) {
	f := newFixture(t)
	f.start()
	stale := f.setStatus(model.StatusPaused).Revision
	current := f.setStatus(model.StatusEnabled).Revision
	if e := f.report(disableAt(stale)); e.Status != model.StatusEnabled {
		t.Fatalf("a stale decision made it %s", e.Status)
	}
	e := f.report(disableAt(current), disableAt(current))
	if e.Status != model.StatusDisabled || e.DisabledReason != model.ReasonGone || e.Revision != current+1 || f.count("disabled_endpoints") != 1 {
		t.Fatalf("got %+v", e)
	}

	config, err := f.Stream.Follow(t.Context(), f.Names.Config, stream.AtBeginning)
	must(t, err)
	defer config.Close()
	for published := false; !published; {
		for _, record := range streamtest.Poll(t, config, 1) {
			if c, _ := model.DecodeConfig(record.Value); c.Revision == e.Revision {
				published = c.Endpoint.Status == model.StatusDisabled && len(c.Endpoint.Target) > 0
			}
		}
	}

	f.setStatus(model.StatusEnabled)
	if e := f.report(disableAt(current)); e.Status != model.StatusEnabled || e.DisabledReason != "" {
		t.Fatalf("a repeated decision undid the fix: %+v", e)
	}
}

func TestHealthIsStoredWithoutARevision(t *testing.T) {
	f := newFixture(t)
	f.start()
	before, earlier := f.report(), time.Now().Add(-time.Second)
	e := f.report(healthAt(earlier, model.Degraded), healthAt(earlier, model.Failing))
	if before.Health != model.Healthy || e.Health != model.Failing || e.Revision != before.Revision {
		t.Fatalf("from %+v to %+v", before, e)
	}
	if e := f.report(healthAt(earlier.Add(-time.Second), model.Healthy)); e.Health != model.Failing {
		t.Fatalf("an older report made it %s", e.Health)
	}
	f.setStatus(model.StatusDisabled)
	f.setStatus(model.StatusEnabled)
	if e := f.report(healthAt(earlier, model.Failing)); e.Health != model.Healthy {
		t.Fatalf("a report from before the enable made it %s", e.Health)
	}
	if e := f.report(healthAt(time.Now(), model.Degraded)); e.Health != model.Degraded {
		t.Fatalf("a report from after the enable left it %s", e.Health)
	}
}

func TestOtherRecordsBlockNothingAndAreReadOnce(t *testing.T) {
	f := newFixture(t)
	stop := f.start()
	attempt := model.Outcome{Kind: model.OutcomeAttempt, Endpoint: endpointID, EventID: "evt_1"}
	stranger := model.Outcome{Kind: model.OutcomeDisable, Endpoint: "we_unknown", Revision: 2}
	f.report(attempt.Append(nil), stranger.Append(nil), nil, []byte("junk"), []byte(`{"kind":"health",`))
	stop()
	f.start()
	if e := f.report(healthAt(time.Now(), model.Failing)); e.Health != model.Failing || e.Status != model.StatusEnabled {
		t.Fatalf("got %+v", e)
	}
	if f.count("outcomes") != f.reported || f.count("unreadable") != 3 {
		t.Fatalf("read %d of %d, %d unreadable", f.count("outcomes"), f.reported, f.count("unreadable"))
	}
}

// watched is a stream that tells of its members' commits.
type watched struct {
	stream.Stream
	commits chan stream.Offsets
}

type watchedMember struct {
	stream.Member
	commits chan stream.Offsets
}

func (w watched) Join(ctx context.Context, g stream.Group) (stream.Member, error) {
	m, err := w.Stream.Join(ctx, g)
	return watchedMember{m, w.commits}, err
}

func (w watchedMember) Commit(ctx context.Context, offsets stream.Offsets, _ ...stream.Bookmark) error {
	select {
	case w.commits <- offsets:
		return w.Member.Commit(ctx, offsets)
	default:
		return errors.New("more commits than the test expects")
	}
}

func TestCommitsWhileIdle(t *testing.T) {
	f := newFixture(t)
	commits := make(chan stream.Offsets, 8)
	f.Stream = watched{f.Stream, commits}
	f.start()
	f.report(healthAt(time.Now(), model.Failing))
	eventually(t, "a commit", func() bool { return len(commits) > 0 })
	for p, offset := range <-commits {
		if p.Topic != f.Names.Outcomes || offset != 1 {
			t.Errorf("committed %v at %d", p, offset)
		}
	}
}

func TestNothingIsCommittedWhileTheDatabaseIsDown(t *testing.T) {
	f := newFixture(t)
	must(t, f.Registry.Close())
	stop := f.start()
	must(t, f.Stream.Produce(t.Context(), []stream.Record{{Topic: f.Names.Outcomes, Value: disableAt(2)}}))
	eventually(t, "a failure", func() bool { return f.count("errors") > 0 })
	stop()
	member, err := f.Stream.Join(t.Context(), stream.Group{Name: f.Names.RecorderGroup, Topics: []string{f.Names.Outcomes}})
	must(t, err)
	defer member.Close()
	if o, err := model.DecodeOutcome(streamtest.Poll(t, member, 1)[0].Value); err != nil || o.Kind != model.OutcomeDisable {
		t.Fatalf("the group goes on with a record of kind %q: %v", o.Kind, err)
	}
}
