package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// guest uses the portal with no browser, and so can send what its pages do not offer.
type guest struct {
	*site
	client *http.Client
	header http.Header
	token  string
}

func (s *site) newGuest() *guest {
	jar, err := cookiejar.New(nil)
	must(s.t, err)
	return &guest{site: s, client: &http.Client{Transport: s.client.Transport, Jar: jar, Timeout: patience}, header: http.Header{}}
}

func (s *site) tenantsHome() *url.URL {
	at, err := url.Parse(s.api + "/portal/@" + testTenant + "/")
	must(s.t, err)
	return at
}

func pageOf(link string) string {
	_, page, _ := strings.Cut(link, "/portal")
	return page
}

func (s *site) enterPortal(link string) *guest {
	s.t.Helper()
	g := s.newGuest()
	page := g.expect(http.StatusOK, pageOf(link))
	g.token = regexp.MustCompile(`name="token" value="(\w+)"`).FindStringSubmatch(page)[1]
	return g
}

// expect gets a page or, given a form, sends that with the session's token.
func (g *guest) expect(want int, path string, form ...string) string {
	g.t.Helper()
	method, body := http.MethodGet, ""
	if form != nil {
		method, body = http.MethodPost, form[0]+"&token="+g.token+"&once="+rand.Text()
	}
	req, err := http.NewRequestWithContext(g.t.Context(), method, g.api+"/portal"+path, strings.NewReader(body))
	must(g.t, err)
	req.Header = g.header.Clone()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := g.client.Do(req)
	must(g.t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != want {
		g.t.Fatalf("%s %s: got %d, %v; want %d\n%s", method, path, resp.StatusCode, err, want, page)
	}
	return string(page)
}

// holdings are a tenant's endpoint, event and replay, as the portal reaches them.
type holdings struct {
	endpoint string   // in the API
	pages    []string // to get
	forms    []string // to send anyForm to
	anyForm  string
}

func (s *site) furnish() holdings {
	endpoint := s.register(s.newReceiver())
	s.publish("evt_private")
	eventually(s.t, "the event to be recorded", func() bool { return strings.Contains(s.get(s.api+endpoint+"/attempts"), "evt_private") })
	id, replay := filepath.Base(endpoint), s.post(http.StatusAccepted, endpoint+"/replay", `{"from":"2020-01-01"}`).Get("id").Str
	h := holdings{
		endpoint: endpoint,
		pages:    []string{"/endpoints/" + id, "/endpoints/" + id + "/settings", "/events/evt_private", "/events/evt_private/payload", "/replays/" + replay},
		forms:    []string{"/events/evt_private/resend", "/replays/" + replay + "/cancel", "/test"},
		anyForm:  "url=https://new.hooks.example/&description=changed&keep_old_for=1h&from=2020-01-01T00:00&endpoint=" + id,
	}
	for action := range strings.FieldsSeq("settings test enable pause resume disable expire rotate replay delete") {
		h.forms = append(h.forms, "/endpoints/"+id+"/"+action)
	}
	return h
}

// expectNoChange runs try, and fails if that wrote anything: the audit log lists each write.
func (s *site) expectNoChange(try func()) {
	s.t.Helper()
	writes := func() string {
		return gjson.Get(s.get(s.api+"/v1/audit_log?limit=250"), `data.#(action!%"get*")#|#(action!%"list*")#.action`).Raw
	}
	before := writes()
	try()
	if after := writes(); after != before || !strings.Contains(before, "createEndpoint") {
		s.t.Errorf("the audit log went from %s to %s", before, after)
	}
}

func TestOneTenantsLinkOpensNothingOfAnothers(t *testing.T) {
	s := portalSite(t)
	theirs := s.furnish()
	owner := s.enterPortal(s.portalLink(`{}`))
	admin := *s
	admin.client = &http.Client{Transport: withoutTenant{s.client.Transport}}
	link := admin.post(http.StatusCreated, "/v1/tenants/m_other/portal_link", `{}`).Get("url").Str
	other := s.enterPortal(link)
	other.header.Set("Hooklane-Tenant", testTenant)
	other.header.Set("Authorization", "Bearer "+s.adminKey)

	s.expectNoChange(func() {
		for _, page := range theirs.pages {
			owner.expect(http.StatusOK, page)
			other.expect(http.StatusNotFound, page)
			other.expect(http.StatusUnauthorized, "/@"+testTenant+page)
		}
		for _, form := range theirs.forms {
			other.expect(http.StatusNotFound, form, theirs.anyForm)
		}
	})
	if lists := other.expect(http.StatusOK, "/") + other.expect(http.StatusOK, "/events"); strings.Contains(lists, "we_") || strings.Contains(lists, "evt_private") {
		t.Errorf("the lists show another's: %s", lists)
	}
	for _, page := range []string{"/operator", "/operator/tenants", "/operator/dead"} {
		if text := other.expect(http.StatusOK, page); !strings.Contains(text, "Admin key") {
			t.Errorf("%s is not the sign-in: %s", page, text)
		}
	}

	b := newBrowser(t)
	b.open(link)
	b.sees("No endpoints yet")
	for _, page := range theirs.pages {
		if status := b.open(s.api + "/portal" + page); status != http.StatusNotFound {
			t.Errorf("%s gave a browser %d", page, status)
		}
	}
}

type withoutTenant struct{ http.RoundTripper }

func (w withoutTenant) RoundTrip(req *http.Request) (*http.Response, error) {
	req.Header.Del("Hooklane-Tenant")
	return w.RoundTripper.RoundTrip(req)
}

func TestAReadOnlyLinkChangesNothing(t *testing.T) {
	s := portalSite(t)
	h := s.furnish()
	g := s.enterPortal(s.portalLink(`{"read_only":true}`))
	s.expectNoChange(func() {
		for _, page := range append(h.pages, "/") {
			if text := g.expect(http.StatusOK, page); regexp.MustCompile(`>(Add an endpoint|Pause|Resend|Replay|Save|Delete|Rotate the secret)</(button|a)>`).MatchString(text) {
				t.Errorf("%s offers a change: %s", page, text)
			}
		}
		for _, form := range append(h.forms, "/endpoints/new", "/end-sessions", "/events/evt_private/erase") {
			g.expect(http.StatusForbidden, form, h.anyForm)
		}
	})
}

func TestForgedFormsChangeNothing(t *testing.T) {
	s := portalSite(t)
	h := s.furnish()
	link := s.portalLink(`{}`)
	g, foreign, tokenless, stale := s.enterPortal(link), s.enterPortal(link), s.enterPortal(link), s.enterPortal(link)
	foreign.header.Set("Origin", "https://other.example")
	tokenless.token, stale.token = "", g.token
	s.expectNoChange(func() {
		for _, form := range append(h.forms, "/endpoints/new", "/sign-out") {
			for _, forger := range []*guest{foreign, tokenless, stale} {
				forger.expect(http.StatusForbidden, form, h.anyForm)
			}
			s.newGuest().expect(http.StatusUnauthorized, form, h.anyForm)
		}
	})
	g.expect(http.StatusOK, h.pages[0]+"/pause", "")
	s.awaitField(h.endpoint, "status", "paused")
}

func TestLinksAndSessionsEnd(t *testing.T) {
	s := portalSite(t)
	s.furnish()
	link := s.portalLink(`{}`)
	enter := pageOf(link)
	g := s.enterPortal(link)

	brief := s.portalLink(`{"expires_in":"1ms"}`)
	eventually(t, "the link to expire", func() bool {
		_, page, _ := s.request(http.MethodGet, brief, "")
		return strings.Contains(page, "This link has expired")
	})
	s.post(http.StatusBadRequest, "/v1/tenants/"+testTenant+"/portal_link", `{"expires_in":"169h"}`)
	s.newGuest().expect(http.StatusUnauthorized, enter[:len(enter)-4])
	s.newGuest().expect(http.StatusUnauthorized, "/enter?token="+g.client.Jar.Cookies(s.tenantsHome())[0].Value) // or a session could renew itself

	s.stop()
	s.start()
	g.expect(http.StatusOK, "/")
	s.expect(http.StatusNoContent, http.MethodDelete, s.api+"/v1/tenants/"+testTenant, "")
	g.expect(http.StatusUnauthorized, "/")
	s.newGuest().expect(http.StatusUnauthorized, enter)
}

func TestThePortalWithNoHistory(t *testing.T) {
	s := portalSite(t, "--history", "none")
	r := s.newReceiver()
	id := filepath.Base(s.register(r))
	g := s.enterPortal(s.portalLink(`{}`))
	if pages := g.expect(http.StatusOK, "/") + g.expect(http.StatusOK, "/endpoints/"+id); !strings.Contains(pages, r.url) || !strings.Contains(pages, "No history") {
		t.Errorf("the pages say %s", pages)
	}
}

func TestThePortalHasThePlatformsLook(t *testing.T) {
	const svg = `<svg xmlns="http://www.w3.org/2000/svg"/>`
	logo := filepath.Join(t.TempDir(), "Logo.SVG")
	must(t, os.WriteFile(logo, []byte(svg), 0o600))
	s := portalSite(t, "--portal-logo", logo, "--portal-name", "R&D <Pay>", "--public-url", " HTTP://Hooks.Example:80/")
	link := s.portalLink(`{}`)
	if !strings.HasPrefix(link, "http://hooks.example/portal/enter?token=") {
		t.Errorf("the link is %s", link)
	}
	g := s.enterPortal(link)
	for path, want := range map[string]string{"/": "<b>R&amp;D &lt;Pay&gt;</b>", "/static/logo": svg, "/static/portal.css": "--brand: #0f766e; --on-brand: #fff"} {
		if got := g.expect(http.StatusOK, path); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", path, want)
		}
	}
	s.stop()
	for flag, value := range map[string]string{
		"--portal-logo": tempFile(t, svg), "--portal-color": "teal", "--public-url": "https://*.example", "--portal-frame-origin": "app.example",
	} {
		spawn(t, s.command(flag, value)).fail(flag + " ")
	}
}

func TestAFailingEndpointSaysWhatToDo(t *testing.T) {
	s := portalSite(t, "--retry-schedule", strings.Repeat("100ms,", 20)+"1h")
	shop := newShop(t)
	shop.set("", true)
	endpoint := "/v1/webhook_endpoints/" + s.post(http.StatusCreated, "/v1/webhook_endpoints", fmt.Sprintf(`{"url":%q,"verify":false}`, shop.url)).Get("id").Str
	s.publish(eventIDs(25)...)
	s.awaitField(endpoint, "health", "failing")
	page := s.enterPortal(s.portalLink(`{}`)).expect(http.StatusOK, "/endpoints/"+filepath.Base(endpoint))
	if !strings.Contains(page, "This endpoint is failing") || !strings.Contains(page, "send a test") {
		t.Errorf("the page says %s", page)
	}
}
