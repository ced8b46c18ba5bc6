package farm

import (
	"net/netip"
	"time"

	"hooklane/loadtest/traffic"
)

// Site is where a farm's receivers are.
type Site struct {
	Listen string // HOST:PORT
	// Domain holds the endpoints' host names, which must resolve to the farm. If it is an IP address, they all use that.
	Domain string
}

// LocalSite is for a farm on this machine, whose names a DNS server of the run resolves.
func LocalSite() Site { return Site{Listen: "127.0.0.1:0", Domain: "farm.test"} }

// Setup is what a run tells its farms before it adds endpoints.
type Setup struct {
	Sizes []traffic.Size
	Hosts int // if set, the endpoints share so many host names, and so their connections
}

func (s Setup) hostOf(endpoint int) int {
	if s.Hosts == 0 {
		return endpoint
	}
	return endpoint % s.Hosts
}

const pathPrefix = "/hooks/"

// Behaviour is how an endpoint answers. The zero value is a 200 at once.
type Behaviour struct {
	Delay      time.Duration
	FailShare  float64 // of requests, picked at random, that get FailStatus
	FailStatus int     // 503 by default
	HangShare  float64 // of requests that are treated as with Hang
	// IdleFrom and IdleTo, if set, bound the time after which an endpoint closes an idle connection. Each has its own.
	IdleFrom, IdleTo time.Duration
	// Hang gives no answer. The connection is closed when the behaviour changes.
	Hang bool
	// Hostility gives no proper answer either, and likewise lasts until the behaviour changes.
	Hostility Hostility
	// Unchecked looks at neither the signature nor the body, which makes the cheapest receiver.
	Unchecked bool
	// OnlyHTTP2 refuses HTTP/1.1 with a 505, and does not report that.
	OnlyHTTP2 bool
	// Quiet checks requests and answers them, but does not report them.
	Quiet bool
}

// Hostility is a way for a receiver to waste a sender's time or memory.
type Hostility uint8

// The hostilities.
const (
	Friendly  Hostility = iota
	Flood               // answers without end, as fast as it can
	Drip                // answers a byte a second
	NeverRead           // finishes the handshake, and reads nothing
	Stall               // reads the start of the handshake, and says nothing
)

// Flaw is what was wrong with a request. A flawed request gets a 400.
type Flaw uint8

// The flaws.
const (
	Flawless     Flaw = iota
	BadSignature      // or a timestamp more than five minutes off
	BadBody           // well signed, but not the bytes that were published
)

// Request is a webhook that reached the farm. It is reported before it is
// answered, so one that followed from another's answer comes after it.
type Request struct {
	UnixNanos int64
	Event     int32 // -1 if the id is not one of the run's, or Unread
	Endpoint  int32 // -1 if there is none at the host and path
	Attempt   int32
	Status    int16 // zero if it was left hanging
	Flaw      Flaw
	Source    [4]byte // the sender's IPv4 address, over HTTP/1.1
	First     bool    // on its connection, so it cost a handshake
	Resumed   bool    // its connection's TLS session was
}

// Unread is the Event of a connection that a hostile receiver left unread.
const Unread = -2

// At returns when the whole request had been read.
func (r Request) At() time.Time { return time.Unix(0, r.UnixNanos) }

// Delivered reports whether the receiver accepted the request.
func (r Request) Delivered() bool { return r.Status/100 == 2 }

// The pipes carry gob: a greeting and then reports one way, commands the other.
type (
	greeting struct {
		Addr    netip.AddrPort
		Domain  string
		RootPEM []byte // the authority behind the farm's certificate
	}

	// command adds an endpoint for each key, then gives Behaviour to the
	// endpoints in [From, To).
	command struct {
		Setup     *Setup
		Keys      [][]byte
		From, To  int
		Behaviour Behaviour
	}

	report struct {
		Requests []Request
		Applied  *state // answers a command
	}

	state struct {
		UnixNanos int64
		CPU       time.Duration
		Cores     int
	}
)
