// Package listen is a webhook receiver for trying things out. It checks
// signatures with the official Standard Webhooks library, as a customer would,
// and prints what arrives in a form that cannot drive a terminal.
package listen

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hooklane/internal/model"
)

const (
	maxBodyBytes    = 16 << 20
	maxPrintedBytes = 64 << 10
	indent          = "    "
)

// Receiver is an http.Handler that answers 204, or 401 to a bad signature.
type Receiver struct {
	verifier *webhooks.Webhook // nil accepts everything

	mu  sync.Mutex
	out io.Writer
}

// New returns a Receiver that prints to out. With no secret it checks nothing.
func New(secret model.Secret, out io.Writer) *Receiver {
	verifier, _ := webhooks.NewWebhookRaw(secret) // nil for an empty secret, its only error
	return &Receiver{verifier: verifier, out: out}
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxBodyBytes))
	status, verdict := r.judge(req.Header, body, err)
	r.print(verdict, req.Header, body)
	if status == http.StatusNoContent {
		w.WriteHeader(status)
	} else {
		http.Error(w, verdict, status)
	}
}

func (r *Receiver) judge(header http.Header, body []byte, readErr error) (status int, verdict string) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](readErr); tooLarge {
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("REFUSED: the body is over %d bytes", maxBodyBytes)
	}
	if readErr != nil {
		return http.StatusBadRequest, "REFUSED: the body was cut short"
	}
	if r.verifier == nil {
		return http.StatusNoContent, "unchecked"
	}
	if err := r.verifier.Verify(body, header); err != nil {
		return http.StatusUnauthorized, "REFUSED: " + strings.ReplaceAll(err.Error(), "\n", ": ")
	}
	return http.StatusNoContent, "verified"
}

// print indents all that the sender wrote, so that it cannot pass for a verdict.
func (r *Receiver) print(verdict string, header http.Header, body []byte) {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s\n", time.Now().Format(time.TimeOnly), harmless(verdict))
	for _, name := range []string{"webhook-id", "webhook-attempt", "webhook-timestamp", "webhook-signature"} {
		if value := header.Get(name); value != "" {
			fmt.Fprintf(&text, "%s%s: %s\n", indent, name, harmless(value))
		}
	}
	shown := body[:min(len(body), maxPrintedBytes)]
	for line := range strings.Lines(string(shown)) {
		fmt.Fprintf(&text, "%s%s\n", indent, harmless(strings.TrimRight(line, "\r\n")))
	}
	if rest := len(body) - len(shown); rest > 0 {
		fmt.Fprintf(&text, "%s(and %d more bytes)\n", indent, rest)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprint(r.out, text.String())
}

// harmless escapes control characters, marks that reorder text, and bytes that
// are not UTF-8.
func harmless(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || !utf8.ValidString(char) {
			char = strings.Trim(strconv.QuoteToASCII(char), `"`)
		}
		b.WriteString(char)
		text = text[size:]
	}
	return b.String()
}
