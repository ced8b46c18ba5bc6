package egress

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"hooklane/internal/model"
)

const (
	// A token that has never been accepted is kept this long, and a failure to get one
	// a second, so that a wrong setting does not send every attempt to the token server.
	keepRejectedToken = 10 * time.Second
	keepTokenFailure  = time.Second
)

type token struct {
	line             string // the Authorization header
	fetched, renewAt time.Time
	accepted         atomic.Bool
}

func (t *token) fresh() bool { return t != nil && time.Now().Before(t.renewAt) }

// tokens holds an endpoint's access token. Attempts that want a new one share a request.
type tokens struct {
	client  *Client
	request func() (*token, model.Result)

	mu       sync.Mutex
	token    *token
	latest   *tokenFetch // nil before the first
	failedAt time.Time
}

type tokenFetch struct {
	done   chan struct{}
	token  *token
	failed model.Result
	ended  bool // guarded by tokens.mu
}

// current returns nil if a token must be fetched.
func (t *tokens) current() *token {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token.fresh() {
		return t.token
	}
	return nil
}

// await returns a token, or else why there is none. The request has the endpoint's timeout,
// and only its end tells whose fault a silence is.
func (t *tokens) await(abort context.Context) (*token, model.Result) {
	f := t.join()
	select {
	case <-f.done:
		return f.token, f.failed
	case <-abort.Done():
		return nil, ours(model.FaultTimeout, "the sender did not wait for a token")
	}
}

func (t *tokens) join() *tokenFetch {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.latest; f != nil && (!f.ended || time.Since(t.failedAt) < keepTokenFailure || t.token.fresh()) {
		return f
	}
	f := &tokenFetch{done: make(chan struct{})}
	t.latest = f
	t.client.running.Go(func() { // the caller is counted there too, so Close is still waiting
		defer close(f.done)
		f.token, f.failed = t.request()
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.token, f.ended = f.token, true; f.token == nil {
			t.failedAt = time.Now()
		}
	})
	return f
}

// reject takes note of a 401, and reports whether another token is worth a try.
func (t *tokens) reject(refused *token) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.token == refused && (refused.accepted.Load() || time.Since(refused.fetched) > keepRejectedToken) {
		t.token = nil
	}
	return t.token != refused
}
