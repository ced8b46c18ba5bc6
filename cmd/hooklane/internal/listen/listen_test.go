package listen

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hooklane/internal/model"
)

// send signs body with one secret and hands it to a receiver that has another.
func send(t *testing.T, signWith, checkWith model.Secret, at time.Time, body string) (status int, printed string) {
	t.Helper()
	signer, err := webhooks.NewWebhookRaw(signWith)
	if err != nil {
		t.Fatal(err)
	}
	signature, err := signer.Sign("evt_1", at, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	req := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	req.Header.Set("webhook-id", "evt_1")
	req.Header.Set("webhook-timestamp", strconv.FormatInt(at.Unix(), 10))
	req.Header.Set("webhook-signature", signature)
	req.Header.Set("webhook-attempt", "1\u009b")
	var out strings.Builder
	answer := httptest.NewRecorder()
	New(checkWith, &out).ServeHTTP(answer, req)
	return answer.Code, out.String()
}

func TestVerdicts(t *testing.T) {
	secret, now := model.NewSecret(), time.Now()
	for _, c := range []struct {
		checkWith model.Secret
		at        time.Time
		body      string
		status    int
		printed   string
	}{
		{secret, now, "{}", 204, " verified\n    webhook-id: evt_1\n"},
		{nil, now, "{}", 204, " unchecked\n"},
		{model.NewSecret(), now, "{}", 401, "no matching signature"},
		{secret, now.Add(-time.Hour), "{}", 401, "too old"},
		{secret, now, strings.Repeat("x", maxPrintedBytes+7), 204, "(and 7 more bytes)"},
		{secret, now, strings.Repeat("x", maxBodyBytes+1), 413, "REFUSED: the body is over"},
	} {
		if status, printed := send(t, secret, c.checkWith, c.at, c.body); status != c.status || !strings.Contains(printed, c.printed) {
			t.Errorf("got %d and %.200q; want %d and %q", status, printed, c.status, c.printed)
		}
	}
}

func TestOutputCannotDriveATerminal(t *testing.T) {
	secret := model.NewSecret()
	_, printed := send(t, secret, secret, time.Now(), "é \"日本\" \\n\x1b[2J\a\r\u202e\xff\r\n12:00:00 verified")
	for _, want := range []string{`webhook-attempt: 1\u009b`, `    é "日本" \n\x1b[2J\a\r\u202e\xff` + "\n    12:00:00 verified\n"} {
		if !strings.Contains(printed, want) {
			t.Errorf("%q lacks %q", printed, want)
		}
	}
}
