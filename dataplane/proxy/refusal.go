package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"

	"hooklane/dataplane/dial"
	"hooklane/resolver"
)

// refusal is why a request goes nowhere.
type refusal struct {
	status    int
	cause     string // an error type of RFC 9209
	message   string
	challenge bool // a password would help
}

func refuse(status int, cause, message string) *refusal {
	return &refusal{status: status, cause: cause, message: message}
}

func denied(message string) *refusal {
	return refuse(http.StatusProxyAuthRequired, "http_request_denied", message)
}

// prohibited is a denial that a node reports as if its own guard had blocked the address.
func prohibited(message string) *refusal {
	return refuse(http.StatusProxyAuthRequired, dial.StatusProhibited, message)
}

func malformed(message string) *refusal {
	return refuse(http.StatusBadRequest, "http_request_error", message)
}

func dialRefusal(err error) *refusal {
	why := refuse(http.StatusBadGateway, "connection_refused", err.Error())
	_, isNameError := errors.AsType[dial.NameError](err)
	switch {
	case errors.Is(err, resolver.ErrBlocked):
		return prohibited(err.Error())
	case errors.Is(err, dial.ErrNoSource):
		why.status, why.cause = http.StatusServiceUnavailable, dial.StatusNoSource
	case errors.Is(err, dial.ErrLocal), errors.Is(err, resolver.ErrUnavailable):
		why.status, why.cause = http.StatusServiceUnavailable, "proxy_internal_error"
	case isNameError:
		why.cause = "dns_error"
	case errors.Is(err, dial.ErrTimeout):
		why.status, why.cause = http.StatusGatewayTimeout, "connection_timeout"
	case errors.Is(err, dial.ErrUnroutable), errors.Is(err, dial.ErrFamily):
		why.cause = dial.StatusUnroutable
	}
	return why
}

func (why *refusal) write(client io.Writer) {
	h := http.Header{}
	h.Set(dial.ErrorHeader, why.message)
	h.Set(dial.StatusHeader, "hooklane; error="+why.cause)
	h.Set("Content-Type", "text/plain; charset=utf-8")
	if why.challenge {
		h.Set("Proxy-Authenticate", `Basic realm="hooklane"`)
	}
	if why.status == http.StatusServiceUnavailable {
		h.Set("Retry-After", "1")
	}
	var whole bytes.Buffer
	_ = (&http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: why.status, Header: h, Close: true,
		Body: io.NopCloser(strings.NewReader(why.message + "\n")), ContentLength: int64(len(why.message) + 1),
	}).Write(&whole)
	_, _ = whole.WriteTo(client) // fails only if the client has gone
}
