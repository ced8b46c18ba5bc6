package rpc

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "hooklane/controlplane/rpc/hooklane/v1"
	"hooklane/controlplane/service"
	"hooklane/controlplane/tenancy"
)

const plainWebhook = `{"url":"https://shop.example/in"}`

func (c client) update(id string, webhook *pb.Webhook, mask ...string) (*pb.Webhook, error) {
	return try[pb.Webhook](c, "UpdateWebhook", &pb.UpdateWebhookRequest{Id: id, Webhook: webhook, UpdateMask: &fieldmaskpb.FieldMask{Paths: mask}})
}

func TestAWebhookKeepsItsFieldsAndCanBeSentBack(t *testing.T) {
	c := newFixture(t).admin()
	const shown = `"tenant":"m_1","url":"https://shop.example/in?a=1&b=2","events":["order.*"],"external_id":"x","description":"R&D <é>",
		"signature":"sha256","signature_header":"X-Sig","method":"PUT","max_concurrency":7,"rate_limit":0.5,"timeout":"5s","ordering":"key",
		"retry":{"max_retries":0,"initial_delay":"1m","factor":3,"on_4xx":false},"api_version":"2026-01-01","payload":"full","fields":["data.id"],"filter":"true",
		"channels":["eu"],"metadata":{"a":"b"},"http2":"off","batch":{"max_events":5,"max_wait":"2s"}`
	created, err := c.create(`{` + shown + `,"secret":"mine","headers":{"X-A":"1"},"auth":{"type":"basic","username":"u"}}`)
	must(t, err)
	want := parse[pb.Webhook](t, `{`+shown+`,"secret":"mine","headers":{"X-A":"********"},"auth":{"type":"basic","username":"u"},"status":"enabled","health":"healthy"}`)
	want.Id, want.CreatedAt = created.Id, created.CreatedAt
	expectEqual(t, created, want)

	want.Secret = ""
	got, err := c.get(" " + created.Id + "\n")
	must(t, err)
	expectEqual(t, got, want)
	got, err = c.update(got.Id, got)
	must(t, err)
	expectEqual(t, got, want)
}

func TestSendingAWebhookBackLosesNoCredentials(t *testing.T) {
	c := newFixture(t).admin()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	keyFile := fmt.Sprintf(`{"type":"service_account","client_email":"a@b","private_key_id":"1","private_key":%q}`,
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	const aws = `"credentials":{"access_key_id":"ASIA1","secret_access_key":"s","session_token":"t"}`
	for _, webhook := range []string{
		`"destination":{"type":"kafka","brokers":["k.example:9093"],"topic":"t","sasl":"PLAIN","credentials":{"username":"u","password":"p"}}`,
		`"destination":{"type":"sqs","queue_url":"https://sqs.eu-west-1.amazonaws.com/123456789012/q",` + aws + `},"payload":"thin"`,
		`"destination":{"type":"eventbridge","region":"eu-west-1","event_bus":"b","source":"s","service_url":"https://e.example",` + aws + `}`,
		`"destination":{"type":"pubsub","topic":"projects/p/topics/orders","credentials":{"service_account_key":` + strconv.Quote(keyFile) + `}}`,
		`"url":"https://shop.example","headers":{"X-Key":"k"},"signature":"ed25519"`,
		`"url":"https://shop.example","auth":{"type":"basic","username":"u","password":"p"}`,
		`"url":"https://shop.example","auth":{"type":"oauth2","token_url":"https://t.example","client_id":"i","client_secret":"s"}`,
	} {
		created, err := c.create(`{` + webhook + `}`)
		must(t, err)
		before, err := c.Registry.Endpoint(t.Context(), tenancy.Only("m_1"), created.Id)
		must(t, err)
		read, err := c.get(created.Id)
		must(t, err)
		read.Description = "changed"
		_, err = c.update(read.Id, read)
		must(t, err)
		after, err := c.Registry.Endpoint(t.Context(), tenancy.Only("m_1"), created.Id)
		must(t, err)
		if after.Description != "changed" || !reflect.DeepEqual(after.Target, before.Target) || !reflect.DeepEqual(after.Format, before.Format) {
			t.Errorf("%+v became %+v", before, after)
		}
	}
}

func TestAMaskChangesOnlyWhatItNames(t *testing.T) {
	c := newFixture(t).admin()
	want, err := c.create(`{"url":"https://shop.example/in","description":"d","timeout":"5s","events":["a"],"retry":{"max_retries":2,"factor":3,"on_4xx":false}}`)
	must(t, err)
	want.Secret = ""
	for _, step := range []struct{ webhook, mask, changed string }{
		{`{"description":"new","timeout":"9s"}`, "description", `{"description":"new"}`},
		{`{"external_id":"x"}`, "", `{"external_id":"x"}`},
		{`{"max_concurrency":3}`, " maxConcurrency,Events", `{"max_concurrency":3,"events":["*"]}`},
		{`{"retry":{"factor":4,"max_retries":9}}`, "retry.factor", `{"retry":{"max_retries":2,"initial_delay":"15s","factor":4,"on_4xx":false}}`},
		{`{"retry":{"max_retries":1}}`, "retry", `{"retry":{"max_retries":1,"initial_delay":"15s","factor":2,"on_4xx":true}}`},
		{`{"retry":{"schedule":["1s"]}}`, "retry", `{"retry":{"schedule":["1s"],"on_4xx":true}}`},
		{`{"retry":{"on_4xx":false}}`, "", `{"retry":{"schedule":["1s"],"on_4xx":false}}`},
		{`{}`, "retry", `{"retry":{"on_4xx":true}}`},
	} {
		got, err := c.update(want.Id, parse[pb.Webhook](t, step.webhook), strings.FieldsFunc(step.mask, func(r rune) bool { return r == ',' })...)
		must(t, err)
		changed := parse[pb.Webhook](t, step.changed)
		for field, value := range changed.ProtoReflect().Range {
			want.ProtoReflect().Set(field, value)
		}
		expectEqual(t, got, want)
	}
	for _, path := range []string{"", "*", "nope", "status", "tenant", "retry.nope", "auth.password", "headers.X-A"} {
		expectRefusal(t, errorOf(c.update(want.Id, nil, path)), connect.CodeInvalidArgument, "request_invalid", "update_mask")
	}
	expectRefusal(t, errorOf(c.update(want.Id, nil, "url")), connect.CodeInvalidArgument, "url_invalid", "url")

	c.rest(http.MethodPatch, endpointsPath+"/"+want.Id, `{"retry":{"schedule":[]}}`)
	got, err := c.get(want.Id)
	must(t, err)
	expectEqual(t, got.Retry, &pb.Retry{MaxRetries: new(int32(0)), On_4Xx: new(true)})
}

func TestWebhooksAreListedAndDeleted(t *testing.T) {
	c := newFixture(t).admin()
	list := func(in *pb.ListWebhooksRequest) (*pb.ListWebhooksResponse, error) {
		return try[pb.ListWebhooksResponse](c, "ListWebhooks", in)
	}
	expect := func(in *pb.ListWebhooksRequest, want string) *pb.ListWebhooksResponse {
		t.Helper()
		page, err := list(in)
		must(t, err)
		got := ""
		for _, w := range page.Data {
			got += w.ExternalId
		}
		if got != want {
			t.Fatalf("%v lists %q, not %q", in, got, want)
		}
		return page
	}
	for _, name := range []string{"a", "b&c", "d"} {
		must(t, errorOf(c.create(`{"url":"https://shop.example","external_id":"`+name+`"}`)))
	}
	first := expect(&pb.ListWebhooksRequest{Limit: 2}, "db&c")
	if last := expect(&pb.ListWebhooksRequest{Cursor: first.NextCursor}, "a"); last.NextCursor != "" {
		t.Error("the last page has a cursor")
	}
	expect(&pb.ListWebhooksRequest{ExternalId: "b&c", Status: "Enabled"}, "b&c")
	expectRefusal(t, errorOf(list(&pb.ListWebhooksRequest{Limit: 251})), connect.CodeInvalidArgument, "request_invalid", "limit")
	_, err := list(&pb.ListWebhooksRequest{ExternalId: " "})
	expectRefusal(t, err, connect.CodeInvalidArgument, "request_invalid", "external_id")
	must(t, errorOf(try[pb.DeleteWebhookResponse](c, "DeleteWebhook", &pb.DeleteWebhookRequest{Id: first.Data[0].Id})))
	expect(&pb.ListWebhooksRequest{}, "b&ca")
}

func TestCredentialsLimitsAndTheAuditLogAreTheAPIs(t *testing.T) {
	f := newFixture(t, func(cfg *service.Config, _ *http.Server) { cfg.Limits = service.Limits{Calls: 1, Burst: 1} })
	created, err := f.admin().create(plainWebhook)
	must(t, err)
	if log := f.admin().rest(http.MethodGet, "/v1/audit_log", ""); log.Get("data.0.action").Str != "createEndpoint" {
		t.Errorf("the audit log is %s", log)
	}
	expectRefusal(t, errorOf(f.as("wrong").get(created.Id)), connect.CodeUnauthenticated, "unauthorized", "")
	other, _ := f.newKey("m_2", `"webhook:read"`)
	expectRefusal(t, errorOf(other.with("Hooklane-Tenant", "m_1").get(created.Id)), connect.CodePermissionDenied, "forbidden", "Hooklane-Tenant")
	expectRefusal(t, errorOf(other.get(created.Id)), connect.CodeNotFound, "not_found", "")
	expectRefusal(t, errorOf(other.deliver(&pb.Event{Type: "a", Data: "1"})), connect.CodePermissionDenied, "forbidden", "")

	own, _ := f.newKey("m_1", `"webhook:read"`)
	own.rest(http.MethodGet, endpointsPath, "")
	if expectRefusal(t, errorOf(own.get(created.Id)), connect.CodeResourceExhausted, "rate_limited", "").RetryAfterSeconds == 0 {
		t.Error("it does not say when to try again")
	}
	f.awaitHeld(func(bytes float64) bool { return bytes == 0 })
}

func TestACallersDeadlineIsNoFaultOfOurs(t *testing.T) {
	c := newFixture(t).admin().with("Content-Type", "application/json").with("Connect-Timeout-Ms", "200")
	_, answer := c.text(http.MethodPost, path("CreateWebhook"), `{"webhook":`+plainWebhook+`}`) // no node answers its ping
	faults := c.Metrics.GetOrCreateCounter(`hooklane_api_errors_total{code="internal"}`).Get()
	if answer.Get("code").Str != connect.CodeDeadlineExceeded.String() || faults > 0 {
		t.Errorf("got %s, and %d internal errors", answer, faults)
	}
}

func TestARepeatedCreateGetsItsFirstAnswer(t *testing.T) {
	c := newFixture(t).admin().with("Idempotency-Key", "k")
	const webhook = `{"url":"https://shop.example","headers":{"A":"1","B":"2","C":"3","D":"4"}}`
	first, err := c.create(webhook)
	must(t, err)
	again, err := invoke[pb.Webhook](c, "CreateWebhook", &pb.CreateWebhookRequest{Webhook: parse[pb.Webhook](t, webhook), Verify: new(false)})
	must(t, err)
	if expectEqual(t, again.Msg, first); again.Header().Get("Idempotent-Replayed") != "true" {
		t.Errorf("the metadata is %v", again.Header())
	}
	expectRefusal(t, errorOf(c.create(plainWebhook)), connect.CodeFailedPrecondition, "idempotency_key_reused", "Idempotency-Key")
}

func TestRefusals(t *testing.T) {
	c := newFixture(t).admin()
	created, err := c.create(`{"url":"https://shop.example","external_id":"x"}`)
	must(t, err)
	for _, bad := range []struct {
		webhook     string
		status      connect.Code
		code, field string
	}{
		{`{}`, connect.CodeInvalidArgument, "url_invalid", "url"},
		{`{"url":"https://shop.example","external_id":"x"}`, connect.CodeAlreadyExists, "external_id_taken", "external_id"},
		{`{"url":"https://shop.example","rate_limit":"NaN"}`, connect.CodeInvalidArgument, "request_invalid", "rate_limit"},
		{`{"url":"https://shop.example","retry":{"schedule":["soon"]}}`, connect.CodeInvalidArgument, "request_invalid", "retry.schedule[0]"},
		{`{"description":"` + strings.Repeat("x", 100<<10) + `"}`, connect.CodeResourceExhausted, "body_too_large", ""},
		{`{"description":"` + strings.Repeat("x", maxManagementBytes) + `"}`, connect.CodeResourceExhausted, "body_too_large", ""},
	} {
		expectRefusal(t, errorOf(c.create(bad.webhook)), bad.status, bad.code, bad.field)
	}
	expectRefusal(t, errorOf(c.get(" ")), connect.CodeInvalidArgument, "request_invalid", "id")
	for _, id := range []string{".", "..", "../tenants", created.Id + "/attempts", created.Id + "?", created.Id + "#", "%"} {
		expectRefusal(t, errorOf(c.get(id)), connect.CodeNotFound, "not_found", "")
	}
	expectRefusal(t, errorOf(try[pb.WebhookDelivery](c, "GetWebhookDelivery", &pb.GetWebhookDeliveryRequest{Id: "dlv_1"})), connect.CodeUnimplemented, "history_off", "")
	expectRefusal(t, errorOf(try[pb.Webhook](c, "NoSuchMethod", new(pb.GetWebhookRequest))), connect.CodeUnimplemented, "not_found", "")
	if _, err := invoke[pb.Webhook](c, "GetWebhook", &pb.GetWebhookRequest{Id: created.Id}, connect.WithSendGzip()); connect.CodeOf(err) != connect.CodeUnimplemented {
		t.Errorf("a compressed message got %v", err)
	}
}

func TestAnUnknownFieldIsNeverIgnored(t *testing.T) {
	c := newFixture(t).admin()
	in := &pb.CreateWebhookRequest{Webhook: &pb.Webhook{Url: "https://shop.example", Retry: new(pb.Retry)}, Verify: new(false)}
	in.Webhook.Retry.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	expectRefusal(t, errorOf(try[pb.Webhook](c, "CreateWebhook", in)), connect.CodeInvalidArgument, "field_unknown", "webhook.retry")

	for _, kind := range []string{"application/json", "application/json; charset=UTF-8"} {
		c := c.with("Content-Type", kind)
		if status, answer := c.text(http.MethodPost, path("ListWebhooks"), `{"stauts":"paused"}`); status != http.StatusBadRequest || !strings.Contains(answer.Raw, "stauts") {
			t.Errorf("%s: got %d %s", kind, status, answer)
		}
		c.rest(http.MethodPost, path("ListWebhooks"), `{"status":"paused"}`)
	}
}
