package conns

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"unicode/utf8"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// The messages here are for the endpoint's owner. They are made from a host, a port
// and an error of the network, so they cannot hold a URL's path or query.

// Messages that a failure to connect shares with a failure to get a response.
const (
	onlyHTTP2  = "the server speaks only HTTP/2: set the endpoint's http2 to auto, or enable HTTP/1.1"
	noHTTP     = "the server offers neither HTTP/1.1 nor HTTP/2: check the URL's port"
	NoResponse = "the server closed the connection without a response: check its logs for a crash or a limit"
)

// MaxTextBytes limits each text that is kept of what a peer sent.
const MaxTextBytes = 1 << 10

// ErrOverrun is the error of a read from a peer that has sent more than a limit allows.
var ErrOverrun = errors.New("the server sent more than the limit")

// Text makes what a peer sent fit to store: valid UTF-8, without NUL, and short.
func Text(s string) string {
	const unknown = string(utf8.RuneError)
	s = strings.ReplaceAll(strings.ToValidUTF8(s, unknown), "\x00", unknown)
	if len(s) > MaxTextBytes { // the clone lets a long text be freed
		return strings.Clone(strings.ToValidUTF8(s[:MaxTextBytes], ""))
	}
	return s
}

// Failure returns the result of an attempt that failed through the endpoint's fault.
func Failure(fault model.Fault, format string, args ...any) model.Result {
	return model.Result{Fault: fault, Message: Text(fmt.Sprintf(format, args...))}
}

// LocalFailure returns the result of an attempt that failed through the node's own fault.
func LocalFailure(fault model.Fault, message string) model.Result {
	return model.Result{Fault: fault, Message: message, LocalFault: true}
}

// ShuttingDown returns the result of an attempt that Pool.Close ended.
func ShuttingDown() model.Result {
	return LocalFailure(model.FaultReset, "the sender was shutting down")
}

// HungUp reports whether err means that the peer closed or reset the connection.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// DialFailure explains an error of package dial, and counts a lack of sockets.
func (p *Pool) DialFailure(to *Route, err error) model.Result {
	if errors.Is(err, dial.ErrExhausted) {
		p.exhausted.Inc()
	}
	_, isNameError := errors.AsType[dial.NameError](err)
	switch {
	case errors.Is(err, resolver.ErrBlocked):
		return Failure(model.FaultBlocked, "destination not allowed")
	case errors.Is(err, resolver.ErrUnavailable):
		return LocalFailure(model.FaultDNS, "the sender's DNS servers did not answer")
	case errors.Is(err, dial.ErrLocal):
		return LocalFailure(model.FaultRefused, err.Error())
	case isNameError && dial.TimedOut(err):
		return Failure(model.FaultDNS, "the name was not resolved in time: check its name servers")
	case isNameError:
		return Failure(model.FaultDNS, "%v", err)
	case errors.Is(err, dial.ErrTimeout):
		return Failure(model.FaultTimeout, "connecting to %s on port %d timed out: "+
			"check that the firewall lets the sender's addresses in", to.Host, to.Port)
	case errors.Is(err, dial.ErrUnroutable):
		return Failure(model.FaultRefused, "there is no route to %s: check its A and AAAA records", to.Host)
	case errors.Is(err, dial.ErrFamily):
		return Failure(model.FaultRefused,
			"%s has no address of a family, IPv4 or IPv6, that the sender has: check its A and AAAA records", to.Host)
	case errors.Is(err, dial.ErrReset):
		return Failure(model.FaultReset, NoResponse)
	default:
		return Failure(model.FaultRefused,
			"%s refused the connection on port %d: check that the server is running and listens there", to.Host, to.Port)
	}
}

// VersionRefused returns the result of an attempt whose server does not speak the route's version of HTTP.
func (r *Route) VersionRefused() model.Result {
	refused := model.Result{Fault: model.FaultProtocol, Message: onlyHTTP2, WrongHTTPVersion: true}
	if r.alpn == HTTP2 { // which is tried only after HTTP/1.1
		refused.Message = noHTTP
	}
	return refused
}

// TLSFailure explains an error of a TLS handshake. That may come from the first read, since
// TLS 1.3 refuses a client certificate only after the client has finished its handshake.
func (r *Route) TLSFailure(err error) model.Result {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Failure(model.FaultTLS, "%s", certificateAdvice(r.Host, bad))
	}
	record, notTLS := errors.AsType[tls.RecordHeaderError](err)
	says := func(s string) bool { return strings.Contains(err.Error(), s) } // alerts have no exported type
	switch {
	case dial.TimedOut(err):
		return Failure(model.FaultTimeout, "the server accepted the connection but did not finish the TLS handshake in time")
	case HungUp(err):
		return Failure(model.FaultReset, "the server closed the connection during the TLS handshake: "+
			"check that it serves %s over TLS 1.2 or later", r.Host)
	case notTLS && record.Conn != nil:
		return Failure(model.FaultTLS, "port %d does not speak TLS: check the URL's port", r.Port)
	case says("no application protocol"), says("unadvertised ALPN"):
		if r.identity.kind == queueKind {
			return Failure(model.FaultProtocol, "the server does not offer the protocol %s: check its address", r.alpn)
		}
		return r.VersionRefused()
	case says("failed to parse certificate"):
		_, cause, _ := strings.Cut(err.Error(), "x509: ")
		return Failure(model.FaultTLS, "a certificate that the server sends is malformed (%s): have it issued again, "+
			"or take it out of the chain if it is a root", cause)
	case says("RSA key larger than"), says("-bit keys are insecure"), says("unsupported type of public key"):
		return Failure(model.FaultTLS, "the certificate's key cannot be used: "+keyAdvice)
	case says("protocol version"):
		return Failure(model.FaultTLS, "the server's TLS is too old: enable TLS 1.2 or later")
	case says("certificate required"), says("bad certificate"), says("unknown certificate"), says("expired certificate"):
		return Failure(model.FaultTLS, "the server demands a client certificate that it trusts: "+
			"set one in the endpoint's auth, or check its issuer and expiry")
	case says("unrecognized name"):
		return Failure(model.FaultTLS, "the server has no certificate for %s", r.Host)
	case says("handshake failure"):
		return Failure(model.FaultTLS, "the server refused the TLS handshake: check that it has a certificate for %s, "+
			"offers ECDHE ciphers and demands no other client certificate than the endpoint has", r.Host)
	default:
		return Failure(model.FaultTLS, "TLS failed: %v", err)
	}
}
