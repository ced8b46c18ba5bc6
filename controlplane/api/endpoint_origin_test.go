package api

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"hooklane/controlplane/service"
	"hooklane/internal/certs"
	"hooklane/internal/model"
)

// clientCertificate returns the field auth, with nothing but a certificate.
func clientCertificate(t *testing.T) string {
	authority, err := certs.NewAuthority()
	must(t, err)
	certificate, err := authority.IssueClient("shop")
	must(t, err)
	chain, key, err := certs.EncodePEM(certificate)
	must(t, err)
	return fmt.Sprintf(`"auth":{"client_certificate":%q,"client_key":%q}`, chain, key)
}

func TestCredentialsDoNotFollowAnEndpointToANewOrigin(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ field, given string }{
		"basic":       {"auth", `"auth":{"type":"basic","username":"shop","password":"hunter2"}`},
		"oauth2":      {"auth", `"auth":{"type":"oauth2","token_url":"https://id.example/token","client_id":"shop","client_secret":"hunter2"}`},
		"certificate": {"auth", clientCertificate(t)},
		"bearer":      {"headers", `"headers":{"Authorization":"Bearer hunter2"}`},
		"header":      {"headers", `"headers":{"X-Api-Key":"hunter2"}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, func(c *config) { c.AllowHTTP = true })
			id, path := f.create("," + c.given)
			stored := f.publishedTarget(id)
			for _, url := range []string{
				"https://other.example/in", "https://sub.hooks.example/in", "https://hooks.example:8443/in",
				"http://hooks.example/in", "http://hooks.example:443/in",
			} {
				if name == "certificate" && strings.HasPrefix(url, "http:") {
					continue // a certificate is refused there, stored or given
				}
				for _, verify := range []bool{true, false} {
					f.call("PATCH", path, fmt.Sprintf(`{"url":%q,"verify":%t}`, url, verify)).
						fails(400, "credentials_required", c.field, "given again")
				}
				row := strconv.Quote(fmt.Sprintf(`{"id":%q,"url":%q}`, id, url))
				f.call("POST", "/v1/endpoint_import", `{"rows":[`+row+`]}`).is(200, "rows.0.result", "failed")
			}
			if len(f.pings) > 0 || !f.publishedTarget(id).Equal(stored) {
				t.Fatalf("%d pings were sent, and nodes have %+v", len(f.pings), f.publishedTarget(id))
			}

			for _, change := range []string{`"url":"HTTPS://Hooks.Example.:443/elsewhere?a=b"`, `"url":"https://other.example/",` + c.given} {
				f.call("PATCH", path, `{`+change+`}`).is(200)
				now := f.publishedTarget(id)
				if stored.URL = now.URL; !now.Equal(stored) || !(<-f.pings).target.Equal(stored) {
					t.Errorf("after %s, nodes have %+v", change, now)
				}
			}
			f.call("PATCH", path, `{"url":"https://third.example/","`+c.field+`":null}`).is(200)
			if pinged := (<-f.pings).target; pinged.Auth != (model.Auth{}) || pinged.Headers != nil {
				t.Errorf("the ping had %+v", pinged)
			}
		})
	}
}

func TestWhatIsShownOfCredentialsDoesNotTakeThemElsewhere(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const oauth = `"auth":{"type":"oauth2","client_id":"shop","token_url":`
	_, path := f.create(`,"headers":{"A":"1","B":"2"},` + oauth + `"https://id.example/","client_secret":"hunter2"}`)
	const url = `"url":"https://other.example/"`
	f.call("PATCH", path, `{`+url+`}`).fails(400, "credentials_required", "auth", "auth and headers")
	f.call("PATCH", path, `{`+url+`,"auth":null,"headers":{"A":"new","b":" ******** "}}`).fails(400, "credentials_required", "headers", service.HeaderMask)
	f.call("PATCH", path, `{`+url+`,"headers":null,`+oauth+`"https://id.example/"}}`).fails(400, "credentials_required", "auth", "again")
	f.call("PATCH", path, `{`+oauth+`"https://other.example/"}}`).fails(400, "auth_invalid", "auth.client_secret", "")
	if len(f.pings) > 0 {
		t.Errorf("a ping went to %+v", (<-f.pings).target)
	}
}

func TestCredentialsDoNotFollowAnEndpointToANewQueue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	kafka := func(brokers string) string {
		return `{"destination":{"type":"kafka","topic":"t","brokers":[` + brokers + `]}}`
	}
	certificate := clientCertificate(t)
	_, path := f.create("," + certificate)
	const two = `"a.example:9093","b.example:9093"`
	f.call("PATCH", path, kafka(two)).fails(400, "credentials_required", "auth", "given again")
	f.call("PATCH", path, `{`+certificate+`,`+kafka(two)[1:]).is(200)
	f.call("PATCH", path, kafka(two+`,"c.example:9093"`)).fails(400, "credentials_required", "auth", "given again")
	f.call("PATCH", path, `{"url":"https://other.example/"}`).fails(400, "credentials_required", "auth", "given again")
	f.call("PATCH", path, kafka(`"b.example:9093"`)).is(200)

	const awsKey = `,"credentials":{"access_key_id":"AKIA1","secret_access_key":"hunter2"}`
	for _, c := range []struct{ common, credentials, before, after string }{
		{`"type":"kafka","topic":"t","sasl":"PLAIN"`, `,"credentials":{"username":"u","password":"hunter2"}`,
			`"brokers":["a.example:9093"]`, `"brokers":["a.example:9094"]`},
		{`"type":"sqs","region":"eu-west-1"`, awsKey, `"queue_url":"https://a.example/1/q"`, `"queue_url":"https://b.example/1/q"`},
		{`"type":"eventbridge"`, awsKey, `"region":"eu-west-1"`, `"region":"us-east-1"`},
		{`"type":"eventbridge","region":"eu-west-1"`, awsKey, `"source":"hooklane"`, `"service_url":"https://b.example"`},
	} {
		f.call("PATCH", path, `{"auth":null,"destination":{`+c.common+`,`+c.before+c.credentials+`}}`).is(200)
		f.call("PATCH", path, `{"destination":{`+c.common+`,`+c.after+`}}`).
			fails(400, "destination_invalid", "destination.credentials", "given again")
	}
}
