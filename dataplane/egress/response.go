package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

var (
	errNotHTTP  = errors.New("not an HTTP/1 response")
	errHTTP2    = errors.New("an HTTP/2 frame")
	errTLSAlert = errors.New("a TLS alert")
)

// peekStatus returns the status of the response that is next in buf. It waits
// for no more once the bytes that it has cannot start one.
func peekStatus(buf *bufio.Reader) (int, error) {
	const pattern = "HTTP/1.# ### " // # is a digit; the line may end in place of the last space
	var status int
	for i := range len(pattern) {
		line, err := buf.Peek(i + 1)
		if err != nil {
			return 0, err
		}
		switch b := line[i]; {
		case pattern[i] == '#' && '0' <= b && b <= '9':
			status = (status*10 + int(b-'0')) % 1000 // the version's digit falls off
		case pattern[i] != '#' && b == pattern[i], i == len(pattern)-1 && (b == '\r' || b == '\n'):
		default:
			line, _ = buf.Peek(buf.Buffered())
			return 0, otherProtocol(line)
		}
	}
	if status < http.StatusContinue {
		return 0, errNotHTTP
	}
	return status, nil
}

// greetingOf says what a server speaks that has sent something before any request.
func greetingOf(c *conns.Conn) error {
	var start [4]byte
	n, _ := c.Read(start[:]) // with no bytes, it is not HTTP either
	return otherProtocol(start[:n])
}

func otherProtocol(start []byte) error {
	switch {
	case len(start) > 3 && start[0] == 0 && (start[3] == 4 || start[3] == 7): // SETTINGS or GOAWAY
		return errHTTP2
	case bytes.HasPrefix(start, []byte{21, 3}):
		return errTLSAlert
	default:
		return errNotHTTP
	}
}

// addDetails adds to a result what is worth keeping of the headers and the body.
func addDetails(r *model.Result, h http.Header, body []byte) {
	switch {
	case r.StatusCode/100 == 3:
		r.Location = conns.Text(h.Get("Location"))
		r.Message = "redirects are not followed: set the endpoint's URL to the final address"
	case r.StatusCode == http.StatusTooManyRequests || r.StatusCode == http.StatusServiceUnavailable:
		r.RetryAfter = RetryAfter(h, time.Now())
	}
	if len(body) == 0 {
		return
	}
	if coding := h.Get("Content-Encoding"); coding != "" && !utf8.Valid(dropCutRune(body)) {
		r.Snippet = conns.Text("(a body encoded as " + coding + ")")
		return
	}
	if len(body) == conns.MaxTextBytes {
		body = dropCutRune(body)
	}
	r.Snippet = conns.Text(string(body))
}

// RetryAfter returns the wait that the receiver asked for, rounded up to a
// second. A date is judged by the receiver's own clock if it shows one.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	var seconds float64
	value := h.Get("Retry-After")
	if strings.Trim(value, "0123456789.") == "" {
		seconds, _ = strconv.ParseFloat(value, 64) // zero if malformed, +Inf if too large
	} else if at, err := http.ParseTime(value); err == nil {
		if theirs, err := http.ParseTime(h.Get("Date")); err == nil {
			now = theirs
		}
		seconds = at.Sub(now).Seconds()
	}
	return time.Duration(max(0, min(math.Ceil(seconds), model.MaxRetryAfter.Seconds()))) * time.Second
}

// dropCutRune removes an incomplete character from the end of b.
func dropCutRune(b []byte) []byte {
	for i := max(0, len(b)-utf8.UTFMax+1); i < len(b); i++ {
		if !utf8.FullRune(b[i:]) {
			return b[:i]
		}
	}
	return b
}

// responseFailure explains a connection that ended before a status line.
func responseFailure(from *conns.Route, err error) model.Result {
	_, alert := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case conns.HungUp(err):
		return conns.Failure(model.FaultReset, conns.NoResponse)
	case alert || badCertificate:
		return from.TLSFailure(err)
	case errors.Is(err, errHTTP2):
		return from.VersionRefused()
	case errors.Is(err, errTLSAlert):
		return conns.Failure(model.FaultProtocol, "port %d expects TLS: start the URL with https://", from.Port)
	case errors.Is(err, conns.ErrOverrun):
		return conns.Failure(model.FaultProtocol, "the server sent too much without a final status")
	}
	return conns.Failure(model.FaultProtocol, "the response is not HTTP/1.1: check that port %d is a web server's", from.Port)
}

func noResponseWithin(timeout time.Duration) model.Result {
	const message = "no response within %s: answer first, and do the work afterwards"
	return conns.Failure(model.FaultTimeout, message, model.Duration(timeout))
}
