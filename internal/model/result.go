package model

import (
	"net/netip"
	"time"
)

// Fault is why an attempt got no response.
type Fault string

// The faults of an attempt.
const (
	FaultTimeout  Fault = "timeout"
	FaultDNS      Fault = "dns"
	FaultTLS      Fault = "tls"
	FaultRefused  Fault = "refused"
	FaultReset    Fault = "reset"
	FaultBlocked  Fault = "blocked"
	FaultProtocol Fault = "protocol"
	FaultUnfit    Fault = "unfit" // a queue can never take the message, which says nothing of its health

	// Nothing was sent, because the event could not be put in the endpoint's form.
	FaultRender Fault = "render"
	FaultFilter Fault = "filter"
)

// TokenFailurePrefix starts the Message of an attempt for which the endpoint's OAuth server gave no token.
// The history stores nothing else that tells such an attempt from others.
const TokenFailurePrefix = "no token from auth.token_url: "

// MaxRetryAfter caps the wait that a receiver can ask for.
const MaxRetryAfter = 24 * time.Hour

// Result is what came of sending one request. It has a StatusCode or a Fault.
// Its text is valid UTF-8 without NUL, and never holds the request's path,
// query or headers unless the receiver sent them back.
type Result struct {
	StartedAt time.Time
	Duration  time.Duration
	EgressIP  netip.Addr // zero if no connection was made
	Host      string     // of the endpoint's URL, or its queue's first server; not stored

	// What was sent. With the event, these let its body be rebuilt and checked.
	Recipe   string // as Delivery.Recipe, and then the id of its batch, if any
	Checksum uint32 // the body's CRC-32C; zero if that is not known

	StatusCode int
	Location   string        // of a redirect
	Snippet    string        // the start of the response's body
	RetryAfter time.Duration // of a 429 or 503; zero if absent or unusable

	NearTimeout        bool   // the response took over four fifths of the time allowed
	CutOff             bool   // the rest of the response was too long or too slow, and cost the connection; not stored
	Shared             bool   // the fault is that of a request which an earlier result has reported already; not stored
	WrongHTTPVersion   bool   // the server seems to want the other version of HTTP; not stored
	CertificateExpires Millis // zero unless the server's certificate is near its end

	Fault   Fault
	Message string // tells the endpoint's owner what to fix
	// LocalFault marks a fault on our side, such as no descriptors or no answer from
	// our DNS servers. It counts against no endpoint and uses up no attempt.
	LocalFault bool
}

// Delivered reports whether the receiver accepted the request.
func (r *Result) Delivered() bool { return r.StatusCode/100 == 2 }
