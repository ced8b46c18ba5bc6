package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/internal/certs"
	"hooklane/internal/testutil/dnstest"
)

const testTenant = "m_42"

// site is the world around a Hooklane: a data dir, DNS, an authority, and an API client.
type site struct {
	t          *testing.T
	dataDir    string
	flags      []string
	dns        *dnstest.Server
	authority  *certs.Authority
	client     *http.Client
	tenant     string // for whom the calls are made, if not testTenant
	idempotent bool   // each call has a new Idempotency-Key

	// Of the latest start.
	*child
	api, ops, adminKey string
}

// newSite runs the test in parallel. Its flags are given at every start.
func newSite(t *testing.T, flags ...string) *site {
	t.Parallel()
	dns, err := dnstest.Start()
	must(t, err)
	t.Cleanup(dns.Close)
	dns.Set("*.hooks.example", netip.MustParseAddr("127.0.0.1"))
	authority, err := certs.NewAuthority()
	must(t, err)
	s := &site{
		t: t, dataDir: filepath.Join(t.TempDir(), "data"), dns: dns, authority: authority,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: patience},
	}
	t.Cleanup(s.client.CloseIdleConnections)
	s.flags = slices.Concat([]string{
		"serve", "--data-dir", s.dataDir, "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0", "--partitions", "4",
		"--dns-server", dns.Addr().String(), "--ca-file", tempFile(t, string(authority.PEM())),
	}, flags)
	return s
}

// briskSite may send to the tests' receivers, and retries and probes many times a second.
func briskSite(t *testing.T, flags ...string) *site {
	return newSite(t, append([]string{
		"--allow-cidr", "127.0.0.1/32", "--retry-schedule", strings.Repeat("200ms,", 10) + strings.Repeat("5s,", 10),
		"--probe-interval", "200ms", "--recover-step", "200ms",
	}, flags...)...)
}

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func (s *site) command(flags ...string) *exec.Cmd {
	return hooklane(s.t, slices.Concat(s.flags, flags)...)
}

// start returns as soon as the process listens, without waiting for /ready.
func (s *site) start(flags ...string) *site {
	s.t.Helper()
	s.child = spawn(s.t, s.command(flags...))
	addresses := s.await(`msg=listening api=(\S+) ops=(\S+)\n`)
	s.api, s.ops = "http://"+addresses[0], "http://"+addresses[1]
	generated, _ := os.ReadFile(filepath.Join(s.dataDir, adminKeyFile)) // absent if the test gives a key
	s.adminKey = cmp.Or(s.adminKey, strings.TrimSpace(string(generated)))
	return s
}

// request may be called from any goroutine.
func (s *site) request(method, url, body string) (status int, answer string, err error) {
	req, err := http.NewRequestWithContext(s.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Authorization", "Bearer "+s.adminKey)
	req.Header.Set("Hooklane-Tenant", cmp.Or(s.tenant, testTenant))
	req.Header.Set("Content-Type", "application/json")
	if s.idempotent {
		req.Header.Set("Idempotency-Key", rand.Text())
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

func (s *site) expect(want int, method, url, body string) string {
	s.t.Helper()
	status, answer, err := s.request(method, url, body)
	if err != nil || status != want {
		s.t.Fatalf("%s %s: got %d %s, %v; want %d", method, url, status, answer, err, want)
	}
	return answer
}

func (s *site) get(url string) string {
	s.t.Helper()
	return s.expect(http.StatusOK, http.MethodGet, url, "")
}

func (s *site) post(want int, path, body string) gjson.Result {
	s.t.Helper()
	return gjson.Parse(s.expect(want, http.MethodPost, s.api+path, body))
}

// register creates an endpoint for r, which its ping must enable, and returns its path in the API.
func (s *site) register(r *receiver, moreFields ...string) string {
	s.t.Helper()
	fields := strings.Join(append(moreFields, fmt.Sprintf(`"url":%q,"secret":%q`, r.url, r.secret)), ",")
	created := s.post(http.StatusCreated, "/v1/webhook_endpoints", "{"+fields+"}")
	if created.Get("status").Str != "enabled" {
		s.t.Fatalf("created %s", created)
	}
	return "/v1/webhook_endpoints/" + created.Get("id").Str
}

func sampleEvent(id string) string { return `{"id":"` + id + `","type":"order.paid","data":{}}` }

func (s *site) publish(ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		s.post(http.StatusAccepted, "/v1/events", sampleEvent(id))
	}
}

func (s *site) awaitField(endpoint, field, want string) {
	s.t.Helper()
	eventually(s.t, field+" to be "+want, func() bool { return gjson.Get(s.get(s.api+endpoint), field).Str == want })
}

func (s *site) awaitReady(ops string) {
	s.t.Helper()
	eventually(s.t, "/ready", func() bool {
		status, _, _ := s.request(http.MethodGet, ops+"/ready", "")
		return status == http.StatusOK
	})
}

// awaitMetric waits until the series that start with prefix add up to want.
func (s *site) awaitMetric(prefix string, want float64) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(prefix, " to be ", want), func() bool {
		sum, found := 0.0, false
		for line := range strings.Lines(s.get(s.ops + "/metrics")) {
			if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
				value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
				must(s.t, err)
				sum, found = sum+value, true
			}
		}
		return found && sum == want
	})
}
