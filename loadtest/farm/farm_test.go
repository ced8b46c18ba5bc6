package farm_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.uber.org/goleak"

	"hooklane/internal/model"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/floor"
	"hooklane/loadtest/traffic"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a farm of two endpoints.
type fixture struct {
	*farm.Client
	t        *testing.T
	secrets  [2]model.Secret
	corpus   *traffic.Corpus
	http     *http.Client
	observed chan farm.Request
}

func start(t *testing.T) *fixture {
	commands, send := io.Pipe()
	reports, report := io.Pipe()
	served := make(chan error)
	go func() { served <- farm.Serve(commands, report, farm.LocalSite()) }()
	f := &fixture{t: t, secrets: [2]model.Secret{model.NewSecret(), model.NewSecret()}, corpus: traffic.NewCorpus(), observed: make(chan farm.Request, 16)}
	var err error
	f.Client, err = farm.Connect(reports, send, func(r farm.Request) { f.observed <- r })
	f.must(err)
	f.must(f.Add(f.secrets[0].String(), f.secrets[1].String()))

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(f.RootPEM)
	f.http = &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, f.Addr.String())
		},
	}}
	t.Cleanup(func() {
		send.Close()
		f.must(<-served)
		report.Close()
	})
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// hook is a request for event 42, signed by the official library.
type hook struct {
	url    string
	secret model.Secret
	at     time.Time
	body   []byte
	others string // signatures that come first
}

func (f *fixture) hook() hook {
	return hook{url: f.URL(1), secret: f.secrets[1], at: time.Now(), body: f.corpus.AppendBody(nil, 42, "2026-11-02T09:15:00Z")}
}

// send returns zero if there is no answer.
func (f *fixture) send(h hook) (status int) {
	signer, _ := standardwebhooks.NewWebhookRaw(h.secret)
	signature, _ := signer.Sign("evt_42", h.at, h.body)
	request, _ := http.NewRequest(http.MethodPost, h.url, bytes.NewReader(h.body))
	request.Header.Set("webhook-id", "evt_42")
	request.Header.Set("webhook-attempt", "3")
	request.Header.Set("webhook-timestamp", strconv.FormatInt(h.at.Unix(), 10))
	request.Header.Set("webhook-signature", h.others+signature)
	response, err := f.http.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestJudgesRequests(t *testing.T) {
	f := start(t)
	for name, c := range map[string]struct {
		change   func(*hook)
		status   int16
		flaw     farm.Flaw
		endpoint int32
	}{
		"good":           {func(*hook) {}, 200, farm.Flawless, 1},
		"two signatures": {func(h *hook) { h.others = "v1,AAAA " }, 200, farm.Flawless, 1},
		"another secret": {func(h *hook) { h.secret = f.secrets[0] }, 400, farm.BadSignature, 1},
		"stale":          {func(h *hook) { h.at = h.at.Add(-time.Hour) }, 400, farm.BadSignature, 1},
		"altered":        {func(h *hook) { h.body[1000]++ }, 400, farm.BadBody, 1},
		"another host":   {func(h *hook) { h.url = strings.Replace(h.url, "//e1.", "//e0.", 1) }, 400, farm.Flawless, -1},
		"no endpoint":    {func(h *hook) { h.url = f.URL(2) }, 400, farm.Flawless, -1},
	} {
		h := f.hook()
		c.change(&h)
		status, got := f.send(h), <-f.observed
		want := farm.Request{UnixNanos: got.UnixNanos, Event: 42, Endpoint: c.endpoint, Attempt: 3, Status: c.status, Flaw: c.flaw, First: got.First}
		want.Source = [4]byte{127, 0, 0, 1}
		if status != int(c.status) || got != want {
			t.Errorf("%s: answered %d and reported %+v, want %+v", name, status, got, want)
		}
	}
}

func TestBehaviours(t *testing.T) {
	f := start(t)
	const delay = 50 * time.Millisecond
	f.must(f.Behave(1, 2, farm.Behaviour{FailShare: 1, Delay: delay}))
	if status, got := f.send(f.hook()), <-f.observed; status != 503 || !got.First || got.Delivered() || time.Since(got.At()) < delay {
		t.Errorf("failing slowly: answered %d, reported %+v", status, got)
	}

	f.must(f.Behave(1, 2, farm.Behaviour{Hang: true}))
	answered := make(chan int)
	go func() { answered <- f.send(f.hook()) }()
	if got := <-f.observed; got.Status != 0 {
		t.Errorf("hanging: reported %+v", got)
	}
	select {
	case status := <-answered:
		t.Fatalf("hanging: ended with %d", status)
	case <-time.After(delay):
	}
	f.must(f.Behave(1, 2, farm.Behaviour{Quiet: true}))
	if status := <-answered; status != 0 {
		t.Errorf("a hung request got %d", status)
	}

	status := f.send(f.hook())
	if f.must(f.Sync()); status != 200 || len(f.observed) > 0 {
		t.Errorf("quiet: answered %d and made %d reports", status, len(f.observed))
	}
}

func TestTheFloorSendsRealWebhooks(t *testing.T) {
	f := start(t)
	f.must(f.Behave(0, 1, farm.Behaviour{Quiet: true}))
	c := floor.Config{Farm: f.Client, Key: f.secrets[0], Corpus: f.corpus, Connections: 4, Duration: 50 * time.Millisecond}
	if cpu, err := floor.Measure(t.Context(), c); err != nil || cpu <= 0 {
		t.Errorf("got %v, %v", cpu, err)
	}
	c.Key = f.secrets[1]
	if _, err := floor.Measure(t.Context(), c); err == nil || !strings.Contains(err.Error(), "400") {
		t.Errorf("with the wrong key: %v", err)
	}
}
