package service

// Most of the service's behaviour is tested through the REST API, in package api. These tests
// cover what every front end relies on, and what the REST API would hide by checking it first.

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/model"
	"hooklane/internal/seal"
	"hooklane/internal/stream/streamtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newService returns a service with no node and no history.
func newService(t *testing.T, limits Limits) *Service {
	topics, names := streamtest.Local(t)
	sealer, err := seal.New(seal.NewMasterKey())
	must(t, err)
	r, err := registry.Open(t.Context(), registry.Config{
		Path: filepath.Join(t.TempDir(), "db"), Stream: topics, Names: names, Partitions: 4, Sealer: sealer,
	})
	must(t, err)
	s, err := New(t.Context(), Config{Registry: r, Store: r.Store(), Stream: topics, Names: names, Limits: limits})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		must(t, errors.Join(s.Close(), r.Close()))
	})
	return s
}

func merchant(readOnly bool) auth.Caller {
	return auth.Session{Tenant: "acme", ReadOnly: readOnly, Actor: "portal", Since: model.MillisOf(time.Now())}.Caller()
}

func newEndpoint() EndpointChange {
	return EndpointChange{Tenant: "acme", URL: Set("https://shop.example/in"), Verify: Set(false)}
}

func expectKind(t *testing.T, what string, err error, kind Kind) *Error {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Kind != kind {
		t.Fatalf("%s gave %#v, not an error of kind %d", what, err, kind)
	}
	return e
}

// callAll calls every exported method of every subject with zero inputs, and returns the errors by method.
func callAll(ctx context.Context, t *testing.T, s *Service, by auth.Caller) map[string]error {
	results := map[string]error{}
	for field, subject := range reflect.ValueOf(s).Elem().Fields() {
		if !field.IsExported() {
			continue
		}
		for i := range subject.NumMethod() {
			name, method := field.Name+"."+subject.Type().Method(i).Name, subject.Method(i)
			signature := method.Type()
			if signature.NumIn() < 2 || signature.In(1) != reflect.TypeFor[auth.Caller]() {
				t.Fatalf("%s takes no Caller", name)
			}
			args := []reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(by)}
			for len(args) < signature.NumIn() {
				args = append(args, reflect.Zero(signature.In(len(args))))
			}
			out := method.Call(args)
			results[name], _ = reflect.TypeAssert[error](out[len(out)-1])
		}
	}
	return results
}

func TestNoMethodServesTheZeroCaller(t *testing.T) {
	s := newService(t, Limits{})
	admitted, done, err := s.Admit(t.Context(), auth.AdminCaller(), OpAny, nil)
	must(t, err)
	defer done()
	for _, ctx := range []context.Context{t.Context(), admitted} {
		results := callAll(ctx, t, s, auth.Caller{})
		must(t, results["EgressIPs.List"]) // the one public operation
		delete(results, "EgressIPs.List")
		for name, err := range results {
			_ = expectKind(t, name, err, KindUnauthenticated)
		}
		if len(results) < 50 {
			t.Errorf("only %d methods were called", len(results))
		}
	}

	var own []string
	for method := range reflect.TypeFor[*Service]().Methods() {
		own = append(own, method.Name)
	}
	if got := strings.Join(own, " "); got != "Admit Close Explain MaxEventBytes NoRoom Run" {
		t.Errorf("Service has the methods %s: a use case belongs to a subject, where this test finds it", got)
	}
}

func TestEveryMethodIsRateLimited(t *testing.T) {
	s := newService(t, Limits{Calls: 1, Publishes: 1, Burst: 1})
	callAll(t.Context(), t, s, merchant(false)) // uses up both limits
	for name, err := range callAll(t.Context(), t, s, merchant(false)) {
		// Svix's front end has counted a tenant's request before it looks for the application.
		if name != "EgressIPs.List" && name != "Applications.Find" {
			_ = expectKind(t, name, err, KindRateLimited)
		}
	}
}

func TestAnAdmittedRequestIsOneCallButGainsNoPermission(t *testing.T) {
	s := newService(t, Limits{Calls: 1, Burst: 1})
	by := merchant(true)
	ctx, done, err := s.Admit(t.Context(), by, OpAny, nil)
	must(t, err)
	defer done()
	for range 3 {
		_, err = s.Endpoints.List(ctx, by, EndpointQuery{})
		must(t, err)
	}
	_ = expectKind(t, "a read-only session's change", s.Endpoints.Delete(ctx, by, "we_1"), KindForbidden)
	_, err = s.Endpoints.List(t.Context(), by, EndpointQuery{})
	_ = expectKind(t, "the next request", err, KindRateLimited)
}

func TestASessionEndsWithItsTenant(t *testing.T) {
	s, by := newService(t, Limits{}), merchant(false)
	_, err := s.Endpoints.Create(t.Context(), auth.AdminCaller(), newEndpoint())
	must(t, err)
	must(t, s.Tenants.Delete(t.Context(), auth.AdminCaller(), "acme"))
	_, err = s.Endpoints.List(t.Context(), by, EndpointQuery{})
	_ = expectKind(t, "the session", err, KindUnauthenticated)
}

func TestAProblemIsInWordsThatAMerchantCanActOn(t *testing.T) {
	s := newService(t, Limits{})
	for want, change := range map[string]EndpointChange{
		"description must have at most 1024 characters": {Description: Set(strings.Repeat("é", 1025))},
		"rate_limit must be at least 0.001":             {RateLimit: Set(0.0)},
		"url must start with https://":                  {Tenant: "acme", URL: Set("http://shop.example")},
	} {
		_, err := s.Endpoints.Create(t.Context(), auth.AdminCaller(), change)
		if e := expectKind(t, want, err, KindInvalid); e.Field+" "+e.Problem != want {
			t.Errorf("got %q, not %q", e.Field+" "+e.Problem, want)
		}
	}
}

func TestTheLimitsInTagsHoldForEveryFrontEnd(t *testing.T) {
	s := newService(t, Limits{})
	for want, change := range map[string]EndpointChange{
		"description is not valid: expected length <= 1024":    {Description: Set(strings.Repeat("é", 1025))},
		"events is not valid: expected array length <= 256":    {Events: Set(make([]string, 257))},
		"max_concurrency is not valid: expected number >= 1":   {MaxConcurrency: Set(0)},
		"rate_limit is not valid: expected number >= 0.001":    {RateLimit: Set(math.NaN())},
		"retry.factor is not valid: expected number <= 100":    {Retry: Set(RetryChange{Factor: Set(101.0)})},
		"url is required, unless there is a destination":       {Tenant: "acme", MaxConcurrency: Null[int]()},
		"destination.credentials.access_key_id is not valid: ": {Destination: Set(Destination{Credentials: &Credentials{AccessKeyID: strings.Repeat("k", 129)}})},
	} {
		_, err := s.Endpoints.Create(t.Context(), auth.AdminCaller(), change)
		if e := expectKind(t, want, err, KindInvalid); !strings.HasPrefix(e.Message, want) {
			t.Errorf("got %q, not %q", e.Message, want)
		}
	}
	versions := TypeChange{Name: "a", Versions: Set([]VersionChange{{}, {Rollout: Set(101)}})}
	_, err := s.EventTypes.Create(t.Context(), auth.AdminCaller(), versions)
	if e := expectKind(t, "a rollout of 101", err, KindInvalid); e.Field != "versions[1].rollout" {
		t.Errorf("the field is %q", e.Field)
	}
}

func TestErrorsHaveTypedDetails(t *testing.T) {
	s, admin := newService(t, Limits{}), auth.AdminCaller()
	e, err := s.Endpoints.Create(t.Context(), admin, newEndpoint())
	must(t, err)
	_, err = s.Endpoints.Update(t.Context(), admin, e.ID, EndpointChange{MaxConcurrency: Set(51)})
	if got := expectKind(t, "max_concurrency", err, KindInvalid); got.Ceiling != 50 {
		t.Errorf("the ceiling is %d", got.Ceiling)
	}
	_, err = s.Endpoints.Pause(t.Context(), admin, e.ID)
	must(t, err)
	_, err = s.Endpoints.Enable(t.Context(), admin, e.ID, EnableOptions{})
	got := expectKind(t, "enabling", err, KindConflict)
	if got.EndpointStatus != model.StatusPaused || got.NeededAction != ActionResume {
		t.Errorf("the details are %+v", got.Details)
	}
}

func TestPingThatNoNodeAnswers(t *testing.T) {
	s := newService(t, Limits{})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := sendPing(ctx, &call{core: s.core}, &registry.Endpoint{ID: "we_1"}, pingType)
	_ = expectKind(t, "the ping", err, KindUnavailable)
	if waiting := len(s.core.pinger.waiting); waiting != 0 {
		t.Errorf("%d pings are still waiting", waiting)
	}
}

func TestAStoredResultKeepsTheLocalFaultOfItsPing(t *testing.T) {
	for _, local := range []bool{false, true} {
		ping := &Attempt{ID: "att_1", LocalFault: local}
		expectRoundTrip(t, ping)
		expectRoundTrip(t, Endpoint{ID: "we_1", Ping: ping})
	}
}

func expectRoundTrip[Out any](t *testing.T, want Out) {
	t.Helper()
	text, err := encodeResult(want)
	must(t, err)
	got, err := decodeResult[Out](text)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s came back as %+v, %v", text, got, err)
	}
}
