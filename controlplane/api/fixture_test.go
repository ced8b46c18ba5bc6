package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/source"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	adminKey = "test-admin-key"
	day      = 24 * time.Hour

	tenantHeader      = "Hooklane-Tenant"
	idempotencyHeader = "Idempotency-Key"

	scopeRead    = "webhook:read"
	scopeWrite   = "webhook:write"
	scopePublish = "event:write"
	scopeAdmin   = "admin"
)

func tenantScopes() []string { return []string{scopeRead, scopeWrite, "webhook:retry", scopePublish} }

// config is what a test may change in its fixture.
type config struct {
	service.Config
	JWT         auth.JWT
	MemoryBytes int64
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is the API over real HTTP, with a stand-in for the node.
type fixture struct {
	config
	shared *frontend.Shared
	Sealer *seal.Sealer
	t      testing.TB
	server *Server
	http   *httptest.Server
	dir    string

	answer     atomic.Int32 // the status code of pings; 0 is a refused connection
	brokerDown atomic.Bool  // for the API, but not for the registry
	pings      chan sentPing

	writer *history.Writer // in place of the recorder
	offset int64
}

type sentPing struct {
	model.Delivery
	target model.Target
}

type outage struct {
	stream.Stream
	down *atomic.Bool
}

func (o outage) Produce(ctx context.Context, records []stream.Record) error {
	if o.down.Load() {
		return errors.New("broker down")
	}
	return o.Stream.Produce(ctx, records)
}

func newFixture(t testing.TB, options ...func(*config)) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), pings: make(chan sentPing, 1000)}
	f.answer.Store(http.StatusOK)
	s, names := streamtest.Local(t)
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	r, err := registry.Open(t.Context(), registry.Config{Path: filepath.Join(f.dir, "db"), Stream: s, Names: names, Partitions: 4, Sealer: sealer})
	must(t, err)
	h, err := history.Open(history.Config{Path: filepath.Join(f.dir, "history"), KeepAttempts: 30 * day, KeepPayloads: 7 * day})
	must(t, err)
	f.Sealer, f.writer = sealer, h.NewWriter(r.Store().DataKeys)
	f.Config = service.Config{Registry: r, Store: r.Store(), History: h, Stream: outage{s, &f.brokerDown}, Names: names, Metrics: metrics.NewSet(), MaxEventBytes: 4096}
	f.PortalLink = func(origin string, _ auth.Session, _ time.Time) string { return origin + "/portal" }
	f.Replays = replay.New(replay.Config{Registry: r, Store: r.Store(), History: h, Stream: s, Names: names, Nodes: nodesReading(nil), Rate: 50, MaxRate: 50})
	for _, option := range options {
		option(&f.config)
	}
	svc, err := service.New(t.Context(), f.Config)
	must(t, err)
	authenticator, err := auth.New(auth.Config{AdminKeys: []string{adminKey + "\n"}, Registry: r, JWT: f.JWT})
	must(t, err)
	f.shared = frontend.New(frontend.Config{Service: svc, Auth: authenticator, MemoryBytes: f.MemoryBytes, Metrics: f.Metrics})
	f.server, err = New(f.shared, "")
	must(t, err)
	f.http = httptest.NewServer(f.shared.Watch(f.server))

	var running sync.WaitGroup
	for _, run := range []func(context.Context) error{r.Run, svc.Run, f.answerPings} {
		running.Go(func() {
			if err := run(t.Context()); err != nil && !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		})
	}
	t.Cleanup(func() {
		f.http.Close()
		running.Wait()
		must(t, errors.Join(svc.Close(), h.Close(), r.Close()))
	})
	return f
}

func (f *fixture) answerPings(ctx context.Context) error {
	deliveries, err := f.Stream.Follow(ctx, f.Names.Deliveries, stream.AtBeginning)
	if err != nil {
		return err
	}
	defer deliveries.Close()
	for err == nil {
		var records []stream.Record
		records, err = deliveries.Poll(ctx)
		for _, record := range records {
			err = errors.Join(err, f.answerPing(ctx, record))
		}
	}
	return err
}

func (f *fixture) answerPing(ctx context.Context, record stream.Record) (err error) {
	var p sentPing
	if err := p.Decode([]byte(string(record.Value))); err != nil {
		return err
	}
	if p.Origin == model.OriginResend {
		return nil
	}
	if p.Origin != model.OriginPing || string(record.Key) != p.Endpoint || p.Deadline.Sub(p.Made) != 10*time.Second {
		return errors.New("not a well-formed ping")
	}
	if p.target, err = f.Sealer.OpenTarget(p.Endpoint, []byte(p.Target)); err != nil {
		return err
	}
	f.pings <- p
	o := model.Outcome{
		Kind: model.OutcomeAttempt, Tenant: p.Tenant, Endpoint: p.Endpoint, EventID: p.EventID, Trigger: model.TriggerPing, Attempts: 1,
		Result: model.Result{StartedAt: time.Now(), StatusCode: int(f.answer.Load())},
	}
	if o.Result.StatusCode == 0 {
		o.Result.Fault, o.Result.Message = model.FaultRefused, "the connection was refused"
	}
	return f.Stream.Produce(ctx, []stream.Record{
		{Topic: f.Names.Replies, Key: []byte("evt_of_another_replica"), Value: []byte("{}")},
		{Topic: f.Names.Replies, Key: []byte(p.EventID), Value: o.Append(nil)},
	})
}

type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// call sends what curl -d would, as the admin acting for the tenant acme.
// headers are names and values; the value "-" removes one.
func (f *fixture) call(method, path, body string, headers ...string) response {
	f.t.Helper()
	return f.send(method, path, strings.NewReader(body), headers...)
}

func (f *fixture) send(method, path string, body io.Reader, headers ...string) response {
	f.t.Helper()
	req, err := http.NewRequestWithContext(f.t.Context(), method, f.http.URL+path, body)
	must(f.t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + adminKey}, tenantHeader: {"acme"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	if strings.HasPrefix(path, deadPath) { // a dead record need not have a tenant
		req.Header.Del(tenantHeader)
	}
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i+1] == "-" {
			req.Header.Del(headers[i])
		}
	}
	res, err := f.http.Client().Do(req)
	must(f.t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	must(f.t, err)
	return response{f.t, res.StatusCode, res.Header, string(text)}
}

// create makes an enabled endpoint with no ping, and returns its id and path.
func (f *fixture) create(moreFields string) (id, path string) {
	f.t.Helper()
	id = f.call("POST", endpointsPath, `{"url":"https://hooks.example/in","verify":false`+moreFields+`}`).is(201).get("id")
	return id, endpointsPath + "/" + id
}

func (r response) get(path string) string { return gjson.Get(r.body, path).String() }

// is checks the status, then pairs of a path and the JSON or the text found there.
func (r response) is(status int, pairs ...string) response {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %s", r.status, status, r.body)
	}
	for i := 0; i < len(pairs); i += 2 {
		if got := gjson.Get(r.body, pairs[i]); got.Raw != pairs[i+1] && got.Raw != strconv.Quote(pairs[i+1]) {
			r.t.Errorf("%s is %s, want %s", pairs[i], got.Raw, pairs[i+1])
		}
	}
	return r
}

// fails checks an error's shape, and that its message holds some words.
func (r response) fails(status int, code, field, words string) response {
	r.t.Helper()
	_, err := time.Parse(time.RFC3339, r.get("error.timestamp"))
	if r.status != status || r.get("error.code") != code || r.get("error.details.field") != field || err != nil ||
		!strings.Contains(r.get("error.message"), words) || !gjson.Get(r.body, "error.details").IsObject() ||
		r.header.Get("Content-Type") != jsonType {
		r.t.Errorf("want %d %s at %q saying %q, got %d %s %s", status, code, field, words, r.status, r.header.Get("Content-Type"), r.body)
	}
	return r
}

// records returns all that a topic holds now.
func (f *fixture) records(topic string) (all []stream.Record) {
	ends, err := f.Stream.Ends(f.t.Context(), topic)
	must(f.t, err)
	reader, err := f.Stream.Follow(f.t.Context(), topic, stream.AtBeginning)
	must(f.t, err)
	defer reader.Close()
	reached := stream.Offsets{}
	for partition, end := range ends {
		for reached[partition] < end {
			for _, r := range streamtest.Poll(f.t, reader, 1) {
				all, reached[stream.Partition{Topic: topic, Index: r.Partition}] = append(all, r), r.Offset+1
			}
		}
	}
	return all
}

// published returns the revision of an object that a node would use now.
func (f *fixture) published(id string) (newest model.Config) {
	for _, record := range f.records(f.Names.Config) {
		if c, _ := model.DecodeConfig(record.Value); c.ID == id && c.Revision > newest.Revision {
			newest = c
		}
	}
	return newest
}

func (f *fixture) publishedTarget(id string) model.Target {
	target, err := f.Sealer.OpenTarget(id, f.published(id).Endpoint.Target)
	must(f.t, err)
	return target
}

// nodesReading stands for nodes that read some external topics, and retry for an hour.
func nodesReading(external source.Set) func() (source.Set, time.Duration) {
	return func() (source.Set, time.Duration) { return external, time.Hour }
}
