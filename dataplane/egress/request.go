package egress

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"hooklane/dataplane/sign"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// origin is what connections are shared by. It holds the name, not the address:
// two names on one address may have their own certificates.
type origin struct {
	host string
	port uint16
	tls  bool
}

// Target is where and how to send to one revision of an endpoint. It never changes.
type Target struct {
	origin  origin
	head    string // the lines that every request starts with
	signer  *sign.Signer
	timeout time.Duration
}

// ErrURL marks a target whose URL this node does not allow.
var ErrURL = errors.New("url")

// Prepare does once what all of an endpoint's requests share. A timeout of zero
// means 15 s. The error quotes neither the secret nor the URL's path or query.
func (c *Client) Prepare(t model.Target, timeout time.Duration) (*Target, error) {
	url, err := resolver.ParseURL(t.URL, c.cfg.AllowHTTP)
	if err != nil {
		return nil, fmt.Errorf("%w %w", ErrURL, err)
	}
	signer, err := sign.New(t.Signing)
	if err != nil {
		return nil, err
	}
	return &Target{
		origin:  origin{url.Host, url.Port, url.TLS},
		head:    fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: %s\r\n", url.Target, url.Authority(), c.cfg.UserAgent),
		signer:  signer,
		timeout: cmp.Or(timeout, defaultTimeout),
	}, nil
}

// Request is one attempt at a delivery.
type Request struct {
	Target      *Target
	EventID     string
	Attempt     int    // from 1
	ContentType string // empty means application/json
	Body        []byte // must never change, since a write may outlast the report
}

func (r *Request) fitsHeaders() bool {
	return httpguts.ValidHeaderFieldValue(r.EventID) && httpguts.ValidHeaderFieldValue(r.ContentType)
}

// appendHead signs the request and appends all that comes before its body.
func (r *Request) appendHead(dst []byte, now time.Time) []byte {
	dst = append(dst, r.Target.head...)
	dst = append(append(dst, "Content-Type: "...), cmp.Or(r.ContentType, "application/json")...)
	dst = strconv.AppendInt(append(dst, "\r\nContent-Length: "...), int64(len(r.Body)), 10)
	dst = strconv.AppendInt(append(dst, "\r\nwebhook-attempt: "...), int64(r.Attempt), 10)
	dst = r.Target.signer.AppendHeaders(append(dst, "\r\n"...), r.EventID, now, r.Body)
	return append(dst, "\r\n"...)
}
