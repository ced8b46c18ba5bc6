package rpc

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"connectrpc.com/connect"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"hooklane/controlplane/api"
	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/registry"
	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
	"hooklane/internal/seal"
	"hooklane/internal/stream"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	adminKey      = "test-admin-key"
	endpointsPath = "/v1/webhook_endpoints"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is the real API, with no node and no history, behind HTTP/2 in the clear.
type fixture struct {
	service.Config
	t          *testing.T
	server     *Server
	http       *httptest.Server
	httpClient *http.Client
	// beforeWrite, if set, may hold up or fail the API's writes.
	beforeWrite atomic.Pointer[func() error]
}

type faultyStream struct {
	stream.Stream
	f *fixture
}

func (s faultyStream) Produce(ctx context.Context, records []stream.Record) error {
	if before := s.f.beforeWrite.Load(); before != nil {
		if err := (*before)(); err != nil {
			return err
		}
	}
	return s.Stream.Produce(ctx, records)
}

func newFixture(t *testing.T, options ...func(*service.Config, *http.Server)) *fixture {
	t.Parallel()
	s, names := streamtest.Local(t)
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	r, err := registry.Open(t.Context(), registry.Config{Path: filepath.Join(t.TempDir(), "db"), Stream: s, Names: names, Partitions: 4, Sealer: sealer})
	must(t, err)
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	f := &fixture{t: t, http: httptest.NewUnstartedServer(nil), httpClient: &http.Client{Transport: &http.Transport{Protocols: &h2c}}}
	f.Config = service.Config{Registry: r, Store: r.Store(), Stream: faultyStream{s, f}, Names: names, MaxEventBytes: 4096, CarryTraces: true, Metrics: metrics.NewSet()}
	for _, option := range options {
		option(&f.Config, f.http.Config)
	}
	svc, err := service.New(t.Context(), f.Config)
	must(t, err)
	authenticator, err := auth.New(auth.Config{AdminKeys: []string{adminKey}, Registry: f.Registry})
	must(t, err)
	shared := frontend.New(frontend.Config{Service: svc, Auth: authenticator, Metrics: f.Metrics})
	rest, err := api.New(shared, "")
	must(t, err)
	f.server = New(shared)
	f.http.Config.Handler, f.http.Config.Protocols = shared.Watch(f.server.Before(rest)), &h2c
	f.http.Start()

	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(t.Context()) })
	t.Cleanup(func() {
		f.http.CloseClientConnections()
		f.http.Close()
		running.Wait()
		must(t, errors.Join(svc.Close(), r.Close()))
	})
	return f
}

// client is one caller's metadata.
type client struct {
	*fixture
	header http.Header
}

func (f *fixture) as(key string) client {
	return client{f, http.Header{"Authorization": {"Bearer " + key}}}
}

// admin acts for the tenant m_1.
func (f *fixture) admin() client { return f.as(adminKey).with("Hooklane-Tenant", "m_1") }

func (f *fixture) newKey(tenant, scopes string) (c client, path string) {
	made := f.as(adminKey).rest(http.MethodPost, "/v1/tenants/"+tenant+"/keys", `{"scopes":[`+scopes+`]}`)
	return f.as(made.Get("key").Str), "/v1/tenants/" + tenant + "/keys/" + made.Get("id").Str
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c client) request(method, path string, body io.Reader) (*http.Response, error) {
	req, _ := http.NewRequestWithContext(c.t.Context(), method, c.http.URL+path, body)
	req.Header = c.header
	return c.httpClient.Do(req)
}

func (c client) text(method, path, body string) (status int, answer gjson.Result) {
	c.t.Helper()
	resp, err := c.request(method, path, strings.NewReader(body))
	must(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(c.t, err)
	return resp.StatusCode, gjson.ParseBytes(text)
}

func (c client) rest(method, path, body string) gjson.Result {
	c.t.Helper()
	status, answer := c.text(method, path, body)
	if status >= http.StatusMultipleChoices {
		c.t.Fatalf("%s %s: %s", method, path, answer)
	}
	return answer
}

func parse[T any, M message[T]](t *testing.T, text string) *T {
	t.Helper()
	m := new(T)
	must(t, protojson.Unmarshal([]byte(text), M(m)))
	return m
}

func invoke[Out, In any](c client, method string, in *In, options ...connect.ClientOption) (*connect.Response[Out], error) {
	req := connect.NewRequest(in)
	maps.Copy(req.Header(), c.header)
	return connect.NewClient[In, Out](c.httpClient, c.http.URL+path(method), append(options, connect.WithGRPC())...).CallUnary(c.t.Context(), req)
}

func try[Out, In any](c client, method string, in *In) (*Out, error) {
	resp, err := invoke[Out](c, method, in)
	if err != nil {
		return nil, err
	}
	return resp.Msg, nil
}

func (c client) create(webhook string) (*pb.Webhook, error) {
	return try[pb.Webhook](c, "CreateWebhook", &pb.CreateWebhookRequest{Webhook: parse[pb.Webhook](c.t, webhook), Verify: new(false)})
}

func (c client) get(id string) (*pb.Webhook, error) {
	return try[pb.Webhook](c, "GetWebhook", &pb.GetWebhookRequest{Id: id})
}

func (c client) deliver(e *pb.Event) (*pb.DeliverWebhookEventResponse, error) {
	return try[pb.DeliverWebhookEventResponse](c, "DeliverWebhookEvent", &pb.DeliverWebhookEventRequest{Event: e})
}

// publisher is an open stream.
type publisher struct {
	*connect.BidiStreamForClient[pb.PublishEventsRequest, pb.PublishEventsResponse]
}

func (c client) open() publisher {
	s := connect.NewClient[pb.PublishEventsRequest, pb.PublishEventsResponse](c.httpClient, c.http.URL+path("PublishEvents"), connect.WithGRPC()).CallBidiStream(c.t.Context())
	maps.Copy(s.RequestHeader(), c.header)
	c.t.Cleanup(func() { _, _ = s.CloseRequest(), s.CloseResponse() })
	_ = s.Send(nil) // Receive reports the cause
	return publisher{s}
}

func (p publisher) send(ids ...string) {
	batch := new(pb.PublishEventsRequest)
	for _, id := range ids {
		batch.Events = append(batch.Events, &pb.Event{Id: id, Type: "a", Data: "1"})
	}
	_ = p.Send(batch) // likewise
}

func (p publisher) expect(t *testing.T, ids ...string) {
	t.Helper()
	answer, err := p.Receive()
	must(t, err)
	expectEqual(t, answer, &pb.PublishEventsResponse{Ids: ids})
}

func expectEqual(t *testing.T, got, want proto.Message) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

// errorOf drops a call's answer.
func errorOf[T any](_ T, err error) error { return err }

func expectRefusal(t *testing.T, err error, status connect.Code, code, field string) *pb.Error {
	t.Helper()
	refusal, ok := errors.AsType[*connect.Error](err)
	if !ok || len(refusal.Details()) != 1 {
		t.Fatalf("got %v, with no detail; want %v and %s", err, status, code)
	}
	value, err := refusal.Details()[0].Value()
	must(t, err)
	detail := value.(*pb.Error)
	if refusal.Code() != status || detail.Code != code || detail.Field != field {
		t.Errorf("got %v, with %v; want %v, %s and the field %q", refusal, detail, status, code, field)
	}
	return detail
}

// stored returns all that is on the events topic.
func (f *fixture) stored() (all []stream.Record) {
	ends, err := f.Stream.Ends(f.t.Context(), f.Names.Events)
	must(f.t, err)
	var want int64
	for _, end := range ends {
		want += end
	}
	events, err := f.Stream.Follow(f.t.Context(), f.Names.Events, stream.AtBeginning)
	must(f.t, err)
	defer events.Close()
	for int64(len(all)) < want {
		records, err := events.Poll(f.t.Context())
		must(f.t, err)
		for _, r := range records {
			all = append(all, stream.Record{Key: []byte(string(r.Key)), Value: []byte(string(r.Value)), Headers: r.Headers})
		}
	}
	return all
}

func (f *fixture) expectStored(ids string) {
	f.t.Helper()
	var got []string
	for _, r := range f.stored() {
		got = append(got, gjson.GetBytes(r.Value, "id").Str)
	}
	if strings.Join(got, " ") != ids {
		f.t.Errorf("the topic holds %q, not %q", got, ids)
	}
}

func (f *fixture) awaitHeld(done func(bytes float64) bool) {
	f.t.Helper()
	held := f.Metrics.GetOrCreateGauge("hooklane_api_message_bytes", nil)
	for deadline := time.Now().Add(time.Minute); !done(held.Get()); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("%.0f bytes are held", held.Get())
		}
	}
}
