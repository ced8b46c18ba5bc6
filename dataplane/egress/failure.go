package egress

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"hooklane/dataplane/dial"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// The messages here are for the endpoint's owner. They are made from an origin
// and an error of the network, so they cannot hold a path or a query.

const onlyHTTP2 = "the server speaks only HTTP/2: enable HTTP/1.1"

func failure(fault model.Fault, format string, args ...any) model.Result {
	return model.Result{Fault: fault, Message: Text(fmt.Sprintf(format, args...))}
}

func ours(fault model.Fault, message string) model.Result {
	return model.Result{Fault: fault, Message: message, LocalFault: true}
}

func shuttingDown() model.Result { return ours(model.FaultReset, "the sender was shutting down") }

func timeoutFailure(timeout time.Duration) model.Result {
	return failure(model.FaultTimeout, "no response within %s: answer first, and do the work afterwards", model.Duration(timeout))
}

func (c *Client) dialFailure(o origin, err error) model.Result {
	if errors.Is(err, dial.ErrExhausted) {
		c.count.refusals.Inc()
	}
	_, ofName := errors.AsType[dial.NameError](err)
	switch {
	case errors.Is(err, resolver.ErrBlocked):
		return failure(model.FaultBlocked, "destination not allowed")
	case errors.Is(err, resolver.ErrUnavailable):
		return ours(model.FaultDNS, "the sender's DNS servers did not answer")
	case errors.Is(err, dial.ErrLocal):
		return ours(model.FaultRefused, err.Error())
	case ofName && dial.TimedOut(err):
		return failure(model.FaultDNS, "the name was not resolved in time: check its name servers")
	case ofName:
		return failure(model.FaultDNS, "%v", err)
	case errors.Is(err, dial.ErrTimeout):
		return failure(model.FaultTimeout, "connecting to %s on port %d timed out: check that the firewall lets the sender's addresses in", o.host, o.port)
	case errors.Is(err, dial.ErrUnroutable):
		return failure(model.FaultRefused, "there is no route to %s: check its A and AAAA records", o.host)
	case errors.Is(err, dial.ErrFamily):
		return failure(model.FaultRefused, "%s has no address of a family, IPv4 or IPv6, that the sender has: check its A and AAAA records", o.host)
	case errors.Is(err, dial.ErrReset):
		return responseFailure(o, syscall.ECONNRESET)
	default:
		return failure(model.FaultRefused, "%s refused the connection on port %d: check that the server is running and listens there", o.host, o.port)
	}
}

func handshakeFailure(o origin, err error) model.Result {
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure(model.FaultTLS, "%s", certificateAdvice(o, bad))
	}
	record, notTLS := errors.AsType[tls.RecordHeaderError](err)
	says := func(s string) bool { return strings.Contains(err.Error(), s) } // alerts have no exported type
	switch {
	case dial.TimedOut(err):
		return failure(model.FaultTimeout, "the server accepted the connection but did not finish the TLS handshake in time")
	case hungUp(err):
		return failure(model.FaultReset, "the server closed the connection during the TLS handshake: check that it serves %s over TLS 1.2 or later", o.host)
	case notTLS && record.Conn != nil:
		return failure(model.FaultTLS, "port %d does not speak TLS: check the URL's port", o.port)
	case says("no application protocol"), says("unadvertised ALPN"):
		return failure(model.FaultProtocol, onlyHTTP2)
	case says("protocol version"):
		return failure(model.FaultTLS, "the server's TLS is too old: enable TLS 1.2 or later")
	case says("certificate required"), says("bad certificate"), says("unknown certificate"), says("expired certificate"):
		return failure(model.FaultTLS, "the server demands a client certificate that it trusts: set one in the endpoint's auth, or check its issuer and expiry")
	case says("unrecognized name"):
		return failure(model.FaultTLS, "the server has no certificate for %s", o.host)
	case says("handshake failure"):
		return failure(model.FaultTLS, "the server refused the TLS handshake: check that it has a certificate for %s, offers ECDHE ciphers and demands no other client certificate than the endpoint has", o.host)
	default:
		return failure(model.FaultTLS, "TLS failed: %v", err)
	}
}

func certificateAdvice(o origin, bad *tls.CertificateVerificationError) string {
	chain := bad.UnverifiedCertificates
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](bad.Err); ok && invalid.Reason == x509.Expired {
		if from := invalid.Cert.NotBefore; time.Now().Before(from) {
			return "the certificate is not valid until " + from.UTC().Format(time.RFC3339)
		}
		return "the certificate expired at " + invalid.Cert.NotAfter.UTC().Format(time.RFC3339) + ": renew it"
	}
	if _, ok := errors.AsType[x509.HostnameError](bad.Err); ok {
		return fmt.Sprintf("the certificate is not for %s: install one that names it (it names %q)", o.host, chain[0].DNSNames)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](bad.Err); !ok {
		return "the certificate is not valid: " + bad.Err.Error()
	}
	if bytes.Equal(chain[0].RawIssuer, chain[0].RawSubject) {
		return "the certificate is self-signed: install one from a trusted authority, or give it as the endpoint's ca_certificate"
	}
	return fmt.Sprintf("the certificate's issuer %q is unknown: serve the full chain with its intermediate certificates, and give a private authority as the endpoint's ca_certificate",
		chain[len(chain)-1].Issuer.CommonName)
}

// responseFailure explains a connection that ended before a status line.
func responseFailure(o origin, err error) model.Result {
	_, alert := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case hungUp(err):
		return failure(model.FaultReset, "the server closed the connection without a response: check its logs for a crash or a limit")
	case alert || badCertificate: // TLS 1.3 refuses a client only after the handshake
		return handshakeFailure(o, err)
	case errors.Is(err, errHTTP2):
		return failure(model.FaultProtocol, onlyHTTP2)
	case errors.Is(err, errTLSAlert):
		return failure(model.FaultProtocol, "port %d expects TLS: start the URL with https://", o.port)
	case errors.Is(err, errOverrun):
		return failure(model.FaultProtocol, "the server sent too much without a final status")
	default:
		return failure(model.FaultProtocol, "the response is not HTTP/1.1: check that port %d is a web server's", o.port)
	}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func hungUp(err error) bool {
	return isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE, errTimedOutIdle)
}
