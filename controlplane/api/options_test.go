package api

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
)

func (f *fixture) importRow(row string) response {
	return f.call("POST", "/v1/endpoint_import", `{"rows":[`+strconv.Quote(row)+`]}`)
}

// awaitScheduledSecret runs the schedule until it has rotated an endpoint's secret once, and then slows it down.
func (f *fixture) awaitScheduledSecret(path string) {
	var running sync.WaitGroup
	running.Go(func() { _ = f.Registry.RunRotations(f.t.Context()) }) // it returns only nil
	f.t.Cleanup(running.Wait)
	f.call("PATCH", path, `{"rotate_every":"2s"}`).is(200)
	for began := time.Now(); f.call("GET", path+"/secret", "").status != 200; time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			f.t.Fatal("the secret was not rotated")
		}
	}
	f.call("PATCH", path, `{"rotate_every":"90d"}`).is(200)
}

func TestPatternsWithAStarAnywhere(t *testing.T) {
	f := newFixture(t)
	id, _ := f.create(`,"events":["*.created","order.*.completed","orders/*","invoice:*"]`)
	patterns := f.published(id).Endpoint.Events
	for name, want := range map[string]bool{
		"user.created": true, "order.payment.completed": true, "orders/paid": true, "invoice:sent": true,
		"other.thing": false, "user.created.twice": false, "order.completed": false, "invoice.sent": false,
	} {
		if got := model.Matches(patterns, name); got != want {
			t.Errorf("%s matches: %v", name, got)
		}
	}
}

func TestAnImportRowFromASpreadsheet(t *testing.T) {
	f := newFixture(t)
	f.importRow(`{"tenant":"acme","external_id":17,"url":"https://a.example","max_concurrency":"10","rate_limit":" 2.5 ",
		"retry":{"on_4xx":"FALSE","max_retries":"3"},"description":"","timeout":"","events":"order.*, refund.*"}`).is(200, "rows.0.result", "created")
	f.call("GET", endpointsPath+"/17", "").is(200, "external_id", `"17"`, "max_concurrency", "10", "rate_limit", "2.5",
		"retry.on_4xx", "false", "retry.max_retries", "3", "events", `["order.*","refund.*"]`)
	refused := f.importRow(`{"tenant":"acme","url":"https://a.example","max_concurrency":"ten"}`).is(200, "rows.0.result", "failed")
	if !strings.Contains(refused.get("rows.0.message"), "max_concurrency") {
		t.Error(refused.body)
	}
}

func TestChannelsAndMetadata(t *testing.T) {
	f := newFixture(t)
	id, path := f.create(`,"channels":[" eu ","us","eu"],"metadata":{"plan":"gold <é>"}`)
	f.call("GET", path, "").is(200, "channels", `["eu","us"]`, "metadata.plan", "gold <é>")
	if got := f.published(id).Endpoint.Channels; !slices.Equal(got, []string{"eu", "us"}) {
		t.Errorf("nodes have %q", got)
	}
	f.call("PATCH", path, `{"channels":["a","b","c","d","e","f","g","h","i","j","k"]}`).fails(400, "request_invalid", "channels", "10")
	f.call("PATCH", path, `{"metadata":{"a":"`+strings.Repeat("x", 9000)+`"}}`).fails(400, "request_invalid", "metadata", "")
	f.call("PATCH", path, `{"channels":null,"metadata":null}`).is(200, "channels", "null", "metadata", "{}")

	const tenant = "/v1/tenants/acme"
	f.call("PATCH", tenant, `{"name":" Acme & Söhne ","metadata":{"crm":"17"}}`).is(200, "name", "Acme & Söhne")
	f.call("PATCH", tenant, `{"max_endpoints":7}`).is(200, "name", "Acme & Söhne", "metadata", `{"crm":"17"}`)
	if got := f.call("PATCH", tenant, `{"name":"Mine"}`, f.key("acme", tenantScopes()...)...); got.status != 403 {
		t.Errorf("a tenant renamed itself: %d %s", got.status, got.body)
	}
}

func TestAnEndpointIsAddressedByItsExternalID(t *testing.T) {
	f := newFixture(t)
	const name = "shop 1/é"
	id, _ := f.create(`,"external_id":"` + name + `"`)
	theirs := f.call("POST", endpointsPath, `{"url":"https://b.example","verify":false,"external_id":"`+name+`"}`, tenantHeader, "other").is(201).get("id")
	path := endpointsPath + "/" + url.PathEscape(name)

	f.call("GET", path, "").is(200, "id", id)
	f.call("GET", path, "", f.key("other", scopeRead)...).is(200, "id", theirs)
	f.call("GET", path, "", f.key("third", scopeRead)...).is(404)
	if got := f.call("GET", path, "", tenantHeader, "-"); got.status/100 != 4 || !strings.Contains(got.body, "tenant") {
		t.Errorf("with no tenant: %d %s", got.status, got.body)
	}
	f.call("PATCH", path, `{"description":"d"}`).is(200, "id", id)
	f.call("POST", path+"/pause", "").is(200, "id", id, "status", "paused")
	f.call("GET", path+"/attempts", "").is(200)
	f.call("DELETE", path, "").is(204)
	f.call("GET", endpointsPath+"/"+id, "").is(404)
	f.call("GET", endpointsPath+"/"+theirs, "", tenantHeader, "other").is(200)
}

func TestWhatGetShowsCanBeSentBackWithPatch(t *testing.T) {
	f := newFixture(t)
	_, chain, key := clientPEM(t)
	for _, fields := range []string{
		`"url":"https://a.example"`,
		`"url":"https://a.example","signature":"ed25519","rotate_every":"90d","http2":"off","template":"slack","channels":["a"],"metadata":{"a":"b"}`,
		`"url":"https://a.example","batch":{"max_events":5},"payload":"cloudevents","headers":{"X-Key":"k"},"ordering":"key"`,
		`"url":"https://a.example","auth":{"type":"basic","username":"u","password":"p"},"retry":{"max_retries":2}`,
		`"url":"https://a.example","auth":{"type":"oauth2","token_url":"https://t.example","client_id":"i","client_secret":"s",
			"params":{"resource":"api://orders.shop.example","client_assertion":"hunter2"}}`,
		fmt.Sprintf(`"url":"https://a.example","auth":{"client_certificate":%q,"client_key":%q}`, chain, key),
		`"destination":{"type":"sqs","queue_url":"https://sqs.eu-west-1.amazonaws.com/123456789012/q",` + awsKey + `}`,
	} {
		id := f.call("POST", endpointsPath, `{"verify":false,`+fields+`}`).is(201).get("id")
		path, before := endpointsPath+"/"+id, f.publishedTarget(id)
		shown := f.call("GET", path, "").is(200).body
		if strings.Contains(shown, "hunter2") {
			t.Errorf("a secret was shown: %s", shown)
		}
		edited := strings.Replace(shown, `"description":""`, `"description":"edited"`, 1)
		f.call("PATCH", path, edited).is(200)
		if got := f.call("GET", path, "").body; got != edited || !f.publishedTarget(id).Equal(before) || len(f.pings) > 0 {
			t.Errorf("%s became %s, after %d pings", edited, got, len(f.pings))
		}
		f.call("PATCH", path, `{"id":"we_other"}`).fails(400, "request_invalid", "id", "cannot be changed")
	}
}

func TestAHiddenTokenParameterDoesNotServeANewServer(t *testing.T) {
	f := newFixture(t)
	auth := func(value string) string {
		return `"auth":{"type":"oauth2","token_url":"https://t.example/","client_id":"i","client_secret":"s","params":{"pwd":"` + value + `"}}`
	}
	_, path := f.create("," + auth("hunter2"))
	f.call("PATCH", path, `{`+auth("********")+`}`).is(200, "auth.params.pwd", "********")
	f.call("PATCH", path, `{"url":"https://other.example",`+auth("********")+`}`).fails(400, "credentials_required", "auth", "********")
}

func TestAPingHasTheFormOfTheEvents(t *testing.T) {
	f := newFixture(t)
	for fields, want := range map[string][2]string{
		`"template":"{'text': 'Paid ' + data.order}"`: {"text", "webhook.ping"},
		`"template":" Slack "`:                        {"blocks.0.text.text", "webhook.ping"},
		`"payload":"cloudevents"`:                     {"specversion", "1.0"},
		`"batch":{"max_events":100,"max_wait":"1s"}`:  {"events.0.type", "webhook.ping"},
	} {
		f.call("POST", endpointsPath, `{"url":"https://a.example",`+fields+`}`).is(201, "status", "enabled")
		if body := (<-f.pings).Body; gjson.GetBytes(body, want[0]).Str != want[1] {
			t.Errorf("%s: the ping was %s", fields, body)
		}
	}
}

func TestOptionsThatAreRefused(t *testing.T) {
	f := newFixture(t)
	_, path := f.create("")
	for change, field := range map[string]string{
		`"http2":"on"`: "http2", `"template":"'a' +"`: "template", `"template":"slack","payload":"cloudevents"`: "template",
		`"template":"slack","batch":{"max_events":2}`: "batch", `"batch":{"max_events":1001}`: "batch.max_events",
		`"batch":{"max_events":2,"max_wait":"2m"}`: "batch.max_wait", `"rotate_every":"often"`: "rotate_every",
		`"rotate_every":"90d","signature":"sha256"`:                 "rotate_every",
		`"auth":{"type":"basic","username":"u","params":{"a":"b"}}`: "auth.type",
	} {
		if got := f.call("PATCH", path, "{"+change+"}"); got.status != 400 || got.get("error.details.field") != field {
			t.Errorf("%s gave %d %s", change, got.status, got.body)
		}
	}
	f.call("PATCH", path, `{"rotate_every":"5s"}`, f.key("acme", scopeWrite)...).fails(400, "request_invalid", "rotate_every", "1h")
}

func TestOnlyAScheduledSecretCanBeFetched(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	first := f.publishedTarget(id).Secret
	f.call("GET", path+"/secret", "").fails(409, "secret_not_scheduled", "", "rotate_every")

	f.awaitScheduledSecret(path)
	fetched := f.call("GET", path+"/secret", "").is(200)
	next, err := time.Parse(time.RFC3339, fetched.get("next_rotation_at"))
	must(t, err)
	if got := f.publishedTarget(id); got.Secret != fetched.get("secret") || got.Secret == first || time.Until(next).Round(day) != 90*day {
		t.Errorf("nodes have %+v after %s", got, fetched.body)
	}
	f.call("GET", path+"/secret", "", f.key("acme", scopeRead)...).is(403)

	f.call("POST", path+"/rotate_secret", "").is(200)
	f.call("GET", path+"/secret", "").is(409)
	f.call("PATCH", path, `{"rotate_every":null}`).is(200, "next_rotation_at", "null")
}

func TestAnOldRootWithANegativeSerial(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	root := &x509.Certificate{SerialNumber: big.NewInt(0x7a7a7a7a), IsCA: true, BasicConstraintsValid: true, NotAfter: time.Now().Add(day)}
	good, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	must(t, err)
	old := []byte(strings.Replace(string(good), "\x7a\x7a\x7a\x7a", "\xfa\x7a\x7a\x7a", 1))
	asPEM := func(der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}

	f := newFixture(t)
	id, path := f.create(fmt.Sprintf(`,"ca_certificate":%q`, asPEM(old)+asPEM(good)))
	if !strings.Contains(f.publishedTarget(id).CA, asPEM(good)) {
		t.Error("the good root was lost")
	}
	got := f.call("PATCH", path, fmt.Sprintf(`{"ca_certificate":%q}`, asPEM(good[:100]))).is(400)
	if message := got.get("error.message"); strings.Contains(message, "must be PEM") || !strings.Contains(message, "malformed") {
		t.Errorf("a damaged certificate gave %q", message)
	}
}
