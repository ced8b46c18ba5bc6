//go:build !race

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func foreignClients(t *testing.T) string {
	dir := os.Getenv("HOOKLANE_TEST_CLIENTS")
	if dir == "" {
		lacks(t, `HOOKLANE_TEST_CLIENTS; run: eval "$(deploy/dev/clients)"`)
	}
	return dir
}

// trial is a webhook, and a secret to check it with.
type trial struct {
	Scheme  string            `json:"scheme"`
	Secret  string            `json:"secret"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`

	name     string
	accepted bool
}

// rotationTrials sends an event before, during and after a rotation, and pairs each with both secrets.
func (s *site) rotationTrials(scheme, moreFields string) (trials []trial) {
	arrived := make(chan trial, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part of it fails the trial
		got := trial{Scheme: scheme, Body: string(body), Headers: map[string]string{}}
		for name := range r.Header {
			got.Headers[strings.ToLower(name)] = r.Header.Get(name)
		}
		arrived <- got
	}))
	s.t.Cleanup(server.Close)
	created := s.post(http.StatusCreated, "/v1/webhook_endpoints",
		fmt.Sprintf(`{"url":%q,"signature":%q,"events":[%[2]q],"verify":false%s}`, server.URL, scheme, moreFields))
	path := "/v1/webhook_endpoints/" + created.Get("id").Str
	send := func(id string) trial {
		s.post(http.StatusAccepted, "/v1/events", envelope(scheme+id, scheme, fragileData))
		eventually(s.t, "a webhook", func() bool { return len(arrived) > 0 })
		return <-arrived
	}
	before := send("before")
	rotated := s.post(http.StatusOK, path+"/rotate_secret", "")
	during := send("during")
	s.post(http.StatusOK, path+"/expire_previous_secret", "")
	old, next := cmp.Or(created.Get("secret").Str, created.Get("public_key").Str), cmp.Or(rotated.Get("secret").Str, rotated.Get("public_key").Str)
	for when, got := range map[string]trial{"before": before, "during": during, "after": send("after")} {
		got.name, got.Secret, got.accepted = scheme+", the old secret "+when, old, when != "after"
		trials = append(trials, got)
		got.name, got.Secret, got.accepted = scheme+", the new secret "+when, next, when == "after" || when == "during" && scheme != "sha256"
		trials = append(trials, got)
	}
	return trials
}

func judge(t *testing.T, verifier *exec.Cmd, trials []trial) {
	input, err := json.Marshal(trials)
	must(t, err)
	verifier.Stdin, verifier.Stderr = bytes.NewReader(input), os.Stderr
	output, err := verifier.Output()
	must(t, err)
	var verdicts []bool
	must(t, json.Unmarshal(output, &verdicts))
	for i, c := range trials {
		if verdicts[i] != c.accepted {
			t.Errorf("%s: %s accepted it: %v", c.name, filepath.Base(verifier.Path), verdicts[i])
		}
	}
}

func TestOthersLibrariesAcceptTheSignatures(t *testing.T) {
	clients := foreignClients(t)
	s := briskSite(t, "--allow-http").start()
	const own = `,"secret":" any text, é "`
	standard := s.rotationTrials("standard", "")
	for _, c := range standard {
		header := http.Header{}
		for name, value := range c.Headers {
			header.Set(name, value)
		}
		verifier, err := webhooks.NewWebhook(c.Secret)
		if must(t, err); c.accepted != (verifier.Verify([]byte(c.Body), header) == nil) {
			t.Errorf("%s: Go's library disagrees", c.name)
		}
	}
	judge(t, command(t, clients+"/python/bin/python", "-c", readText(t, "testdata/verify.py")), slices.Concat(standard, s.rotationTrials("timestamped", own)))
	node := command(t, "node", "--input-type=module", "-e", readText(t, "testdata/verify.mjs"))
	node.Dir = clients
	judge(t, node, slices.Concat(standard, s.rotationTrials("sha256", own), s.rotationTrials("ed25519", "")))
}

// The URLs that Schemathesis makes up lead nowhere: every address is denied, and DNS is the test's.
func TestSchemathesisFindsNoFault(t *testing.T) {
	clients := foreignClients(t)
	s := newSite(t, "--deny-cidr", "0.0.0.0/0", "--deny-cidr", "::/0").start()
	endpoint := s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"url":"https://a.hooks.example","verify":false}`).Get("id").Str
	s.publish("evt_1")
	delivery := s.awaitJSON("/v1/events/evt_1/deliveries", "data.#", "1").Get("data.0.id").Str
	replay := s.post(http.StatusAccepted, "/v1/webhook_endpoints/"+endpoint+"/replay", `{"from":"2020-01-01"}`).Get("id").Str

	// Made-up ids find nothing, so real ones take the calls past the 404.
	config := "[generation]\ndatabase = \"none\"\n"
	for _, known := range [][2]string{{"webhook_endpoints", endpoint}, {"events", "evt_1"}, {"deliveries", delivery}, {"replays", replay}, {"tenants", testTenant}} {
		config += fmt.Sprintf("[[operations]]\ninclude-path-regex = \"^/v1/%s/\"\nparameters = { id = %q }\n", known[0], known[1])
	}
	for _, deletes := range []string{"--exclude-method", "--include-method"} { // last, since they take those ids away
		output, err := command(t, clients+"/python/bin/schemathesis", "--config-file", tempFile(t, config), "run", s.api+"/openapi.json", deletes, "DELETE",
			"-H", "Authorization: Bearer "+s.adminKey, "-H", "Hooklane-Tenant: "+testTenant, "--seed", "1", "--max-examples", "30", "--phases", "coverage,fuzzing",
			"--checks", "not_a_server_error,response_schema_conformance,content_type_conformance", "--suppress-health-check", "all", "--request-timeout", "90").CombinedOutput()
		if t.Logf("%s", output[max(0, len(output)-20_000):]); err != nil {
			t.Error(err)
		}
	}
}
