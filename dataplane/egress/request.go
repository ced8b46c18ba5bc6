package egress

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"hooklane/dataplane/sign"
	"hooklane/internal/model"
	"hooklane/resolver"

	"hooklane/dataplane/conns"
)

// Target is where and how to send to one revision of an endpoint.
type Target struct {
	route   conns.Route
	head    string      // the lines that every request starts with
	http2   *http2Conns // nil if the endpoint has turned HTTP/2 off
	signer  *sign.Signer
	aliases aliases
	tokens  *tokenSource // nil without OAuth 2
	timeout time.Duration
}

// Host returns the name or address in the target's URL.
func (t *Target) Host() string { return t.route.Host }

// Prepare does once what all of an endpoint's requests share. A timeout of zero
// means 15 s. The error quotes no credential, and neither the URL's path nor its query.
// It wraps conns.ErrURL if this node does not allow the URL.
func (c *Client) Prepare(t model.Target, timeout time.Duration) (*Target, error) {
	url, err := c.pool.ParseURL(t.URL)
	if err != nil {
		return nil, err
	}
	identity := c.pool.Identity(t)
	target := &Target{route: identity.Route(url, conns.HTTP1), timeout: cmp.Or(timeout, conns.DefaultTimeout)}
	if !t.NoHTTP2 {
		target.http2 = &http2Conns{client: c, route: identity.Route(url, conns.HTTP2)}
	}
	if target.signer, err = sign.New(t.Signing); err != nil {
		return nil, err
	}
	target.aliases = c.aliasesOf(t.Signing)
	if target.head, err = c.headOf(t, url, target.aliases); err != nil {
		return nil, err
	}
	switch t.Auth.Type {
	case "", model.AuthBasic:
	case model.AuthOAuth2:
		target.tokens, err = c.newTokenSource(t.Auth, identity)
	default:
		err = fmt.Errorf("auth %q is not known to this version of Hooklane", t.Auth.Type)
	}
	return target, err
}

func (c *Client) headOf(t model.Target, url resolver.URL, set aliases) (string, error) {
	head := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: %s\r\n",
		cmp.Or(t.Method, http.MethodPost), url.Target, url.Authority(), c.cfg.UserAgent)
	accepts := false
	for _, name := range slices.Sorted(maps.Keys(t.Headers)) {
		accepts = accepts || strings.EqualFold(name, "Accept")
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(t.Headers[name]) {
			return "", errors.New("a header is not valid")
		}
		if !set.includes(name) {
			head = fmt.Appendf(head, "%s: %s\r\n", name, t.Headers[name])
		}
	}
	if !accepts { // firewalls take a request without it for a bot's
		head = append(head, "Accept: */*\r\n"...)
	}
	if t.Auth.Type == model.AuthBasic {
		login := base64.StdEncoding.EncodeToString([]byte(t.Auth.Username + ":" + t.Auth.Password))
		head = fmt.Appendf(head, "Authorization: Basic %s\r\n", login)
	}
	return string(head), nil
}

// Request is one attempt at a delivery.
type Request struct {
	Target      *Target
	EventID     string
	EventType   string // empty for a batch
	Attempt     int    // from 1
	Tenant      string // whose turn it uses, if it must wait for a TLS handshake
	ContentType string // empty means application/json
	Notice      string // a deprecation notice, if there is one
	Test        bool   // it carries no real event
	Body        []byte // must never change, since a write may outlast the report
	// Abort, if set, ends the request early when it ends.
	Abort context.Context

	authorization string // a whole line, if the target has tokens
}

func (r *Request) fitsHeaders() bool {
	valid := httpguts.ValidHeaderFieldValue
	return valid(r.EventID) && valid(r.EventType) && valid(r.ContentType) && valid(r.Notice)
}

// appendHead signs the request and appends all that comes before its body.
func (r *Request) appendHead(dst []byte, now time.Time) []byte {
	dst = append(append(dst, r.Target.head...), r.authorization...)
	dst = append(append(dst, "Content-Type: "...), cmp.Or(r.ContentType, "application/json")...)
	dst = strconv.AppendInt(append(dst, "\r\nContent-Length: "...), int64(len(r.Body)), 10)
	dst = strconv.AppendInt(append(dst, "\r\nwebhook-attempt: "...), int64(r.Attempt), 10)
	if r.EventType != "" {
		dst = append(append(dst, "\r\nwebhook-event-type: "...), r.EventType...)
	}
	if r.Notice != "" {
		dst = append(append(dst, "\r\n"+model.NoticeHeader+": "...), r.Notice...)
	}
	if r.Test {
		dst = append(dst, "\r\n"+model.TestHeader+": true"...)
	}
	dst = append(dst, "\r\n"...)
	unsigned := len(dst)
	dst = r.Target.signer.AppendHeaders(dst, r.EventID, now, r.Body)
	dst = r.Target.aliases.appendTo(dst, dst[unsigned:], r, now)
	return append(dst, "\r\n"...)
}
