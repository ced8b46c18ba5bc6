package egress

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"hooklane/internal/model"
)

// oauthAttempt is an attempt that needs an OAuth 2 token. If the receiver no longer
// takes the one that it had, the request is sent once more with a new one.
type oauthAttempt struct {
	client  *Client
	attempt webhookAttempt
	token   *token
	resent  bool
}

func (b *oauthAttempt) send() {
	if b.token = b.attempt.Target.tokens.current(); b.token != nil {
		b.present()
	} else if !b.client.spawn(b.fetch) {
		b.attempt.report(shuttingDown(), time.Now())
	}
}

func (b *oauthAttempt) fetch() {
	var failed model.Result
	b.token, failed = b.attempt.Target.tokens.await(cmp.Or(b.attempt.Abort, context.Background()))
	if b.token != nil {
		b.present()
		return
	}
	if b.client.ctx.Err() != nil {
		failed = shuttingDown()
	}
	b.attempt.report(failed, time.Now())
}

func (b *oauthAttempt) present() {
	a := b.attempt
	a.authorization, a.reporter = b.token.line, b
	b.client.send(a)
}

// Report implements Reporter.
func (b *oauthAttempt) Report(r model.Result) {
	switch {
	case r.StatusCode == http.StatusUnauthorized:
		if b.attempt.Target.tokens.reject(b.token) && !b.resent {
			b.resent = true
			b.send()
			return
		}
	case r.StatusCode != 0:
		b.token.accepted.Store(true)
	}
	b.attempt.reporter.Report(r)
}
