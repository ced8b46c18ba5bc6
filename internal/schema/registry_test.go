package schema

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"hooklane/internal/certs"
	"hooklane/internal/stream"
	"hooklane/internal/testutil/registrytest"
)

func frameOfValue(value []byte) Frame { return must(ValueOf(&stream.Record{Value: value})) }

func TestNoAnswerButTheRegistrysOwnMakesARecordUnusable(t *testing.T) {
	for status, says := range map[int32]string{503: "answered 503", 404: "check the URL", 401: "user and password", 302: "answered 302", 200: "holds no schema"} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			value := r.Add(sr.TypeAvro, `"int"`).Frame([]byte{14})
			f := frameOfValue(value)
			r.Status.Store(status)
			eventually(t, "the fetch has failed", func() bool {
				if r.registry.Ready(f, time.Time{}) {
					t.Fatal("it is ready")
				}
				return r.registry.Failure(f) != nil
			})
			expectSays(t, r.registry.Failure(f).Error(), says)
			if _, err := r.registry.Decode(f, Options{MaxBytes: limit}); !errors.Is(err, ErrNotLoaded) {
				t.Errorf("got %v", err)
			}
			r.Status.Store(0)
			expect(t, r.decode(value), "7")

			r.Status.Store(status)
			before := r.Requests.Load()
			expect(t, r.decode(value), "7")
			if r.Requests.Load() != before {
				t.Error("a schema that is cached was asked for")
			}
		})
	}
}

func TestAMissingSchemaIsBelievedOnlyOfAnOldRecord(t *testing.T) {
	r := newRig(t)
	value := registrytest.ID(1).Frame([]byte{14})
	expectSays(t, r.decode(value), "names the schema 1, which the registry does not have")
	if r.registry.Ready(frameOfValue(value), time.Now()) {
		t.Error("a replica that lags would lose a new record")
	}
	r.Add(sr.TypeAvro, `"int"`)
	eventually(t, "the schema is found", func() bool { return r.registry.Ready(frameOfValue(value), time.Now()) })
	expect(t, r.decode(value), "7")
}

func TestAMissingSchemaIsAskedForAgain(t *testing.T) {
	now := time.Now()
	e := &entry{missingSince: now.Add(-time.Hour), answeredAt: now}
	if !e.isMissing(now, now) || e.isMissing(time.Time{}, now.Add(missingLasts)) {
		t.Error("the answer counts at the wrong times")
	}
}

func TestFramesAndSchemasThatCannotBeUsed(t *testing.T) {
	r := newRig(t)
	expectSays(t, r.decode([]byte(`{"a":1}`)), "has no schema-registry prefix")
	expectSays(t, r.decode([]byte{0, 0, 0}), "has no schema-registry prefix")
	expectSays(t, r.decode([]byte{0, 0, 0, 0, 0, 0, 0, 0, 9, 2}), "an id of 8 bytes")
	expectSays(t, r.decode(r.Add(sr.TypeAvro, `{"type":"nope"}`).Frame(nil)), "the schema is not valid")
	expectSays(t, r.decode(r.Add(sr.TypeProtobuf, `message {`).Frame([]byte{0})), "the schema is not valid")
	expectSays(t, r.decode(r.Add(sr.TypeAvro, `"A"`, registrytest.ID(99).As("A")).Frame(nil)), "does not have")
}

func TestJSONSchemaRecordsKeepTheirBytes(t *testing.T) {
	r := newRig(t)
	id := r.Add(sr.TypeJSON, `{"$ref":"other.json"}`, registrytest.ID(99).As("other.json"))
	expect(t, r.decode(id.Frame([]byte(`{"n": 1.10}`))), `{"n": 1.10}`)
	expectSays(t, r.decode(id.Frame([]byte(`{"n"`))), "not valid JSON")
}

func TestASchemaMayBeNamedInAHeader(t *testing.T) {
	r := newRig(t)
	id := r.Add(sr.TypeAvro, `"int"`)
	expect(t, r.decode([]byte{14}, stream.Header{Key: valueHeader, Value: id.Header()}), "7")
	expect(t, r.decode([]byte{14}, stream.Header{Key: valueHeader, Value: id.Frame(nil)}), "7")
}

func TestTheCacheIsBounded(t *testing.T) {
	r, now := must(New(Config{})), time.Now()
	defer r.Close()
	for n := range maxSchemas {
		r.entryOf(id{number: n}, now)
	}
	if r.entryOf(id{number: -1}, now) != nil || r.entryOf(id{number: -1}, now.Add(sweepInterval/2)) != nil {
		t.Fatal("a schema that was just used has made room")
	}
	r.lookUp(id{number: 7})
	if r.entryOf(id{number: -1}, now.Add(sweepInterval)) == nil || len(r.schemas) != 2 || r.schemas[id{number: 7}] == nil {
		t.Errorf("%d schemas are left", len(r.schemas))
	}
}

func TestBasicAuthAClientCertificateAndASecondURL(t *testing.T) {
	r, authority := newRig(t), must(certs.NewAuthority())
	guarded := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); user != "key" || password != "a/b+c" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.ServeHTTP(w, req)
	}))
	guarded.TLS = &tls.Config{
		Certificates: []tls.Certificate{must(authority.Issue("127.0.0.1"))}, ClientCAs: authority.Pool(), ClientAuth: tls.RequireAndVerifyClientCert,
	}
	guarded.StartTLS()
	defer guarded.Close()
	down := httptest.NewServer(nil)
	down.Close()
	failing := registrytest.Start(t)
	failing.Status.Store(http.StatusServiceUnavailable)
	r.registry.Close()
	r.registry = must(New(Config{
		URLs: []string{down.URL, failing.URL, guarded.URL}, User: "key", Password: "a/b+c",
		TLS: &tls.Config{RootCAs: authority.Pool(), Certificates: []tls.Certificate{must(authority.IssueClient("hooklane"))}},
	}))
	expect(t, r.decode(r.Add(sr.TypeAvro, `"int"`).Frame([]byte{14})), "7")
}
