package api

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"testing"

	"hooklane/controlplane/service"
	"hooklane/internal/certs"
	"hooklane/internal/model"
)

func TestEgressIPs(t *testing.T) {
	const path = "/v1/egress_ips"
	f := newFixture(t, func(c *config) { c.EgressIPs = []netip.Addr{netip.MustParseAddr("198.51.100.1")} })
	read := func(path string) response { return f.call("GET", path, "", "Authorization", "-").is(200) }
	read(path).is(200, "data", `[{"ip":"198.51.100.1","region":null,"status":"active"}]`)

	const want = `[{"ip":"203.0.113.7","region":"eu","status":"active"},{"ip":"2001:db8::7","region":null,"status":"upcoming"}]`
	f.call("PUT", path, `{"data":[{"ip":" 203.0.113.7/32","region":"eu "},{"ip":"2001:DB8::7","status":"Upcoming"}]}`).is(200, "data", want)
	f.call("PUT", path, read(path).is(200, "data", want).body).is(200, "data", want)
	if got := read(path + ".txt").body; got != "203.0.113.7\n2001:db8::7\n" {
		t.Errorf("as text: %q", got)
	}
	if got := f.published("").Egress; len(got) != 2 || got[1].Status != model.EgressUpcoming {
		t.Errorf("the config topic has %v", got)
	}

	for rows, field := range map[string]string{
		`{"ip":"203.0.113.0/24"}`: "data[0].ip", `{"ip":"0.0.0.0"}`: "data[0].ip", `{"ip":"203.0.113.7"},{"ip":"::ffff:203.0.113.7"}`: "data[1].ip",
		`{"ip":"203.0.113.7","status":"soon"}`: "data[0].status", `{"ip":"203.0.113.7","region":"a\nb"}`: "data[0].region",
	} {
		f.call("PUT", path, `{"data":[`+rows+`]}`).fails(400, "request_invalid", field, "")
	}
	f.call("PUT", path, `{}`).is(400)
	f.call("PUT", path, `{"data":[]}`).is(200, "data.0.ip", "198.51.100.1")
}

func clientPEM(t *testing.T) (ca, chain, key string) {
	authority, err := certs.NewAuthority()
	must(t, err)
	pair, err := authority.IssueClient("shop")
	must(t, err)
	c, k, err := certs.EncodePEM(pair)
	must(t, err)
	return string(authority.PEM()), string(c), string(k)
}

func TestCredentialsAreNeverShownAgain(t *testing.T) {
	f := newFixture(t)
	ca, chain, key := clientPEM(t)
	pasted := "\ufeff" + strings.ReplaceAll(key+chain, "\n", "\r\n  ")
	given, err := json.Marshal(map[string]any{
		"url": "https://shop.example", "method": " put", "headers": map[string]string{"X-Api-Key ": " hunter2"}, "ca_certificate": ca + key,
		"auth": map[string]string{
			"type": "OAuth2", "token_url": "https://id.example/token", "client_id": "me", "client_secret": "hunter3", "client_certificate": pasted,
		},
	})
	must(t, err)
	created := f.call("POST", endpointsPath, string(given)).is(201, "method", "PUT", "headers.X-Api-Key", service.HeaderMask, "auth.client_certificate", chain, "ca_certificate", ca)
	id := created.get("id")
	path := endpointsPath + "/" + id
	seen := created.body + f.call("GET", path, "").is(200).body + f.call("GET", endpointsPath, "").is(200).body +
		f.call("PATCH", path, `{"headers":{"x-api-key":"********","X-Shop":"7"}}`).is(200).body + f.call("GET", "/v1/audit_log", "").is(200).body
	for _, record := range append(f.records(f.Names.Config), f.records(f.Names.Deliveries)...) {
		seen += string(record.Value)
	}
	if strings.Contains(seen, "hunter") || strings.Contains(seen, "PRIVATE") {
		t.Error(seen)
	}
	stored := f.publishedTarget(id)
	if _, err := tls.X509KeyPair([]byte(stored.Auth.Certificate), []byte(stored.Auth.Key)); err != nil ||
		stored.Headers["x-api-key"] != "hunter2" || len(stored.Headers) != 2 || stored.Auth.ClientSecret != "hunter3" {
		t.Errorf("stored %+v, %v", stored, err)
	}

	row := f.call("GET", "/v1/endpoint_export", "").is(200).get("data.0")
	f.call("PATCH", path, `{"auth":null,"headers":null,"method":null,"ca_certificate":null}`).is(200, "method", "POST", "auth", "", "headers", "")
	rows, err := json.Marshal([]string{row})
	must(t, err)
	f.call("POST", "/v1/endpoint_import", `{"rows":`+string(rows)+`}`).is(200, "rows.0.result", "updated")
	if got := f.publishedTarget(id); !got.Equal(stored) {
		t.Errorf("an export came back as %+v", got)
	}
}

func TestRequestSettingsThatAreRefused(t *testing.T) {
	f := newFixture(t)
	_, chain, _ := clientPEM(t)
	_, _, otherKey := clientPEM(t)
	_, path := f.create(`,"auth":{"type":"basic","username":"u","password":"p"}`)
	oauth := func(url string) string {
		return `"auth":{"type":"oauth2","client_id":"a","client_secret":"hunter2","token_url":"` + url + `"}`
	}
	for change, field := range map[string]string{
		`"headers":{"X-A":"hunter2\r\nX-B: c"}`: "headers", `"headers":{"X-A: hunter2\n":""}`: "headers", `"headers":{"X-A":"********"}`: "headers",
		`"headers":{"HOST":"a"}`: "headers", `"headers":{"Content-Length":"1"}`: "headers", `"headers":{"transfer-encoding":"a"}`: "headers",
		`"headers":{"Webhook-Id":"a"}`: "headers", `"headers":{"X-A":"a"," x-a":"b"}`: "headers",
		`"headers":{"X-A":"` + strings.Repeat("a", 8<<10) + `"}`:     "headers",
		`"signature":"sha256","headers":{"x-hub-signature-256":"a"}`: "headers",

		`"method":"GET"`: "method", `"ca_certificate":"hunter2"`: "ca_certificate", `"headers":{"authorization":"hunter2"}`: "auth",
		`"auth":{"username":"u","password":"hunter2"}`: "auth.type", `"auth":{"type":"digest"}`: "auth.type",
		`"auth":{"type":"basic","username":"u:hunter2"}`: "auth.username", `"auth":{"type":"basic","username":"u ","password":""}`: "auth.password",
		`"auth":{"type":"basic","username":"u","password":"hunter2\n"}`:                  "auth",
		`"auth":{"type":"basic","username":"u","password":["hunter2"]}`:                  "auth.password",
		`"auth":{"type":"basic","username":"u","pasword":"hunter2"}`:                     "auth.pasword",
		`"auth":{"type":"oauth2","client_id":"a","token_url":"https://a.example"}`:       "auth.client_secret",
		fmt.Sprintf(`"auth":{"client_certificate":%q,"client_key":%q}`, chain, otherKey): "auth.client_key",
		fmt.Sprintf(`"auth":{"client_certificate":%q}`, chain):                           "auth.client_key",
		oauth("https://10.0.0.1/token"):                                                  "auth.token_url", oauth("ftp://id.example?hunter2"): "auth.token_url",
	} {
		if got := f.call("PATCH", path, "{"+change+"}"); got.status != 400 || got.get("error.details.field") != field || strings.Contains(got.body, "hunter2") {
			t.Errorf("%.80s gave %d %s", change, got.status, got.body)
		}
	}
}

func TestAnAuthorityWithAHugeKeyIsRefused(t *testing.T) {
	_, signer, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), 60_000, 1), E: 65537}, signer)
	must(t, err)
	body := fmt.Sprintf(`{"url":"https://a.example","ca_certificate":%q}`, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	newFixture(t).call("POST", endpointsPath, body).fails(400, "request_invalid", "ca_certificate", "4,096 bits")
}
