package portal

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

func newPortal(t *testing.T) *Portal {
	shared := frontend.New(frontend.Config{Metrics: metrics.NewSet()})
	p, err := New(Config{Shared: shared, Tokens: new(Tokens), Brand: Brand{Color: "#4f46e5"}})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// post returns the answer of a page to a form.
func post(t *testing.T, p *Portal, form string, serve page) *httptest.ResponseRecorder {
	req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, Prefix+"/", strings.NewReader(form))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	answer := httptest.NewRecorder()
	p.public(serve).ServeHTTP(answer, req)
	return answer
}

func TestChartsDrawEachPeriod(t *testing.T) {
	charts := charts(service.Stats{Data: []service.Period{ // newest first
		{Attempts: 4, Succeeded: 1, Failed: 3, SuccessRate: new(0.25)},
		{},
		{Attempts: 2, Succeeded: 1, Failed: 1, SuccessRate: new(0.5)},
		{Attempts: 1, Succeeded: 1, SuccessRate: new(1.0)},
	}})
	if got, want := charts[0].Marks[1].Path, "M3.1 75.0v-75.0h.8v75.0z"; !strings.HasSuffix(got, want) || charts[0].Top != "4" {
		t.Errorf("the failures are %s, under %s", got, charts[0].Top)
	}
	if got, want := charts[1].Marks[0].Path, "M0.5 0.0L1.5 50.0M3.1 75.0h.8"; got != want {
		t.Errorf("the success rate is %s, not %s", got, want)
	}
}

func TestFormats(t *testing.T) {
	for got, want := range map[string]string{
		ranges([]int32{0, 1, 2, 5, 7, 8}): "0–2, 5, 7–8",
		percent(0.99999):                  "99.9%",
		percent(0.57):                     "57%",
		millis(15_020):                    "15 s",
		sentence("shop.example is out"):   "shop.example is out.",
		label("retries_exhausted"):        "Retries exhausted",
	} {
		if got != want {
			t.Errorf("got %q, not %q", got, want)
		}
	}
}

func TestColorsAndOriginsAsTyped(t *testing.T) {
	for text, want := range map[string]string{"#FC0": "#ffcc00", "0F766E": "#0f766e", "red": "", "#fff;}": ""} {
		if got, _ := ParseColor(" " + text + " "); got != want {
			t.Errorf("%q gave %q, not %q", text, got, want)
		}
	}
	if light, dark := (Brand{Color: "#ffcc00"}).textColor(), (Brand{Color: "#4f46e5"}).textColor(); light != "#000" || dark != "#fff" {
		t.Errorf("text is %s on yellow and %s on indigo", light, dark)
	}
	for text, want := range map[string]string{
		" HTTPS://App.Example:443/": "https://app.example", "https://*.example:8443": "https://*.example:8443", "http://[::1]:80": "http://[::1]",
		"app.example": "", "https://app.example/in": "", "https://a.example; script-src *": "", "*": "",
	} {
		if got, _ := ParseOrigin(text); got != want {
			t.Errorf("%q gave %q, not %q", text, got, want)
		}
	}
}

func TestEachFailureHasACauseAndAdvice(t *testing.T) {
	failures := []service.Attempt{
		{StatusCode: new(int64(301)), Location: new("https://www.shop.example/")},
		{StatusCode: new(int64(418))},
		{StatusCode: new(int64(599))},
	}
	for _, fault := range []model.Fault{
		model.FaultTimeout, model.FaultDNS, model.FaultTLS, model.FaultRefused, model.FaultReset, model.FaultBlocked, model.FaultProtocol, model.FaultUnfit,
	} {
		failures = append(failures, service.Attempt{Error: &fault})
	}
	for _, a := range failures {
		if c := explain(&a); c.What == "" || c.Advice == "" || outcome(&a) == "" || !strings.Contains(c.Advice, valueOf(a.Location)) {
			t.Errorf("%+v is explained as %+v", a, c)
		}
	}
}

func TestHeadersAsTyped(t *testing.T) {
	got, err := readHeaders("  A: b:c \n\nX-Shop:north")
	if !maps.Equal(got, map[string]string{"A": "b:c", "X-Shop": "north"}) {
		t.Errorf("got %s, %v", got, err)
	}
	for _, text := range []string{"A: b\nA: c", "A: b\nnorth"} {
		if _, err := readHeaders(text); err == nil || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestADeepPayloadIsNotIndented(t *testing.T) {
	deep := strings.Repeat("[", 9000) + "1" + strings.Repeat("]", 9000) // indented, it has 162 MB
	if got := readable([]byte(deep)); got != deep {
		t.Errorf("%d bytes are shown as %d", len(deep), len(got))
	}
	if got := readable([]byte(`{"a":"` + deep + `"}`)); !strings.HasPrefix(got, "{\n  \"a\": ") {
		t.Errorf("got %.20q", got)
	}
}

func TestAFormChangesOnlyWhatWasEdited(t *testing.T) {
	stored := service.Endpoint{
		URL: "https://shop.example/", Description: "old", RateLimit: new(1e6), MaxConcurrency: new(5),
		Auth: &service.Auth{Type: model.AuthBasic, Username: "shop"},
	}
	want := service.EndpointChange{
		Description:    service.Set("new \ufffd"),
		Events:         service.Set([]string{"a.*", "b"}),
		Fields:         service.Set([]string{"data.first name"}),
		Timeout:        service.Set("20s"),
		MaxConcurrency: service.Null[int](),
		Auth:           service.Set(service.Auth{Type: model.AuthBasic, Username: "shop", Password: "pw "}),
	}
	const form = "url=https://shop.example/&rate_limit=1000000&description=new+%FF&events=a.*,+b&" +
		"fields=data.first+name,&timeout=20&max_concurrency=&password=pw+"
	var got service.EndpointChange
	answer := post(t, newPortal(t), form, func(v *visit) (err error) {
		got, err = v.endpointChange(stored, v.typedSettings())
		return err
	})
	if !reflect.DeepEqual(got, want) || answer.Code != http.StatusOK {
		t.Errorf("got %+v and %d, not %+v", got, answer.Code, want)
	}
}

func TestANewUsernameDoesNotEraseThePassword(t *testing.T) {
	for hasPassword, want := range map[bool]int{true: http.StatusBadRequest, false: http.StatusOK} {
		stored := service.Endpoint{Auth: &service.Auth{Type: model.AuthBasic, Username: "shop"}, HasPassword: hasPassword}
		answer := post(t, newPortal(t), "username=other", func(v *visit) error {
			_, err := v.endpointChange(stored, v.typedSettings())
			return err
		})
		if answer.Code != want {
			t.Errorf("with HasPassword %v, got %d", hasPassword, answer.Code)
		}
	}
}

func TestAFormThatCannotBeReadIsRefused(t *testing.T) {
	p := newPortal(t)
	for form, want := range map[string]string{
		"max_concurrency=1.5":       "Concurrency must be a whole number",
		"max_concurrency=1e30":      "Concurrency must be a whole number",
		"rate_limit=NaN":            "Rate limit must be a number",
		"events=,":                  "Event types must name something",
		"password=a&remove_auth=on": "not both",
		"description=" + strings.Repeat("a", maxAnonymousForm+1): "too large",
	} {
		answer := post(t, p, form, func(v *visit) error {
			_, err := v.endpointChange(service.Endpoint{}, v.typedSettings())
			return err
		})
		if answer.Code != http.StatusBadRequest || !strings.Contains(answer.Body.String(), want) {
			t.Errorf("%.30s gave %d, or a page without %q", form, answer.Code, want)
		}
	}
}

func TestErrorsAreWordedForAMerchant(t *testing.T) {
	tooHigh := service.Invalid(service.CodeInvalid, "max_concurrency", "must be at most 50; PATCH raises it")
	tooHigh.Ceiling = 50
	paused := service.NewError(service.KindConflict, service.CodeStatusConflict, "use /resume")
	paused.EndpointStatus, paused.NeededAction = model.StatusPaused, service.ActionResume
	for want, e := range map[string]*service.Error{
		"You can have at most 50 requests at once. Ask us if you need more.": tooHigh,
		"That cannot be done while the endpoint is paused. Resume it first.": paused,

		"Version must be a date.":    service.Invalid(service.CodeInvalid, "api_version", "must be a date"),
		"Session token is required.": service.Invalid("destination_invalid", "destination.session_token", "is required"),
		errReadOnly.Message:          service.NewError(service.KindForbidden, "forbidden", "lacks the scope"),
	} {
		if got := wordError(e, e.Field, auth.Caller{}); got != want {
			t.Errorf("got %q, not %q", got, want)
		}
	}
}

func TestAnAnonymousFormIsHardlyRead(t *testing.T) {
	p := newPortal(t)
	for _, path := range []string{"/endpoints/new", "/operator/sign-in", "/operator/dead/1/resend", "/none"} {
		body := strings.NewReader(strings.Repeat("a", 8<<20))
		req, answer := httptest.NewRequestWithContext(t.Context(), http.MethodPost, Prefix+path, io.NopCloser(body)), httptest.NewRecorder()
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if p.ServeHTTP(answer, req); 8<<20-body.Len() > 32<<10 || answer.Code == http.StatusOK {
			t.Errorf("%s read %d bytes, and answered %d", path, 8<<20-body.Len(), answer.Code)
		}
	}
}
