package resolver

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/miekg/dns"
)

// ednsBytes is the largest reply that no path has to fragment.
const ednsBytes = 1232

// server is one upstream. Each query has a socket of its own, so that a forger
// has a port to guess as well as an id, and a query that hangs holds up no other.
type server struct {
	addr   string
	dialer *net.Dialer
	resend time.Duration

	queries, answers *metrics.Counter
}

// newDialer keeps a burst of lookups, with two sockets or more for each, from taking the process's last descriptors.
func newDialer(highestDescriptor int) *net.Dialer {
	return &net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) {
			if highestDescriptor > 0 && int(fd) > highestDescriptor {
				err = syscall.EMFILE
			}
		})
		return cmp.Or(controlErr, err)
	}}
}

// exchange returns a whole reply that says yes or no. The error is errSilent
// once ctx ends, errFailing, or ErrUnavailable.
func (s *server) exchange(ctx context.Context, name string, qtype uint16) (*dns.Msg, error) {
	s.queries.Inc()
	query := new(dns.Msg).SetQuestion(name, qtype).SetEdns0(ednsBytes, false)
	reply, err := s.roundTrip(ctx, "udp", query)
	if err == nil && reply.Rcode == dns.RcodeFormatError { // it may not know EDNS
		query = new(dns.Msg).SetQuestion(name, qtype)
		reply, err = s.roundTrip(ctx, "udp", query)
	}
	reached := err == nil
	if reached && reply.Truncated {
		reply, err = s.roundTrip(ctx, "tcp", query)
	}
	switch {
	case err == nil && isAnswer(reply) && !reply.Truncated:
		s.answers.Inc()
		return reply, nil
	case err != nil && ended(ctx):
		return nil, errSilent
	case reached && !errors.Is(err, syscall.EMFILE):
		return nil, errFailing
	default:
		return nil, ErrUnavailable
	}
}

// ended also sees a deadline that a dial has met before ctx's own timer.
func ended(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

func (s *server) roundTrip(ctx context.Context, network string, query *dns.Msg) (*dns.Msg, error) {
	socket, err := s.dialer.DialContext(ctx, network, s.addr)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()

	conn := &dns.Conn{Conn: socket, UDPSize: ednsBytes}
	for wait := s.resend; ; wait *= 2 {
		if err := conn.WriteMsg(query); err != nil {
			return nil, err
		}
		if network == "udp" {
			_ = conn.SetReadDeadline(time.Now().Add(wait)) // if the socket is closed, the read says so
		}
		if reply, err := awaitReply(conn, query); !errors.Is(err, os.ErrDeadlineExceeded) {
			return reply, err
		}
	}
}

// awaitReply passes over whatever is not a reply to the query, so that a stray
// or forged packet can neither answer it nor fail it.
func awaitReply(conn *dns.Conn, query *dns.Msg) (*dns.Msg, error) {
	for {
		packet, err := conn.ReadMsgHeader(nil)
		if err != nil && !errors.Is(err, dns.ErrShortRead) {
			return nil, err
		}
		// A truncated reply may be cut in the middle of a record.
		reply := new(dns.Msg)
		if err := reply.Unpack(packet); (err == nil || reply.Truncated) && repliesTo(reply, query) {
			return reply, nil
		}
	}
}

func repliesTo(reply, query *dns.Msg) bool {
	if !reply.Response || reply.Id != query.Id || reply.Opcode != query.Opcode {
		return false
	}
	if len(reply.Question) == 0 { // a refusal may be a bare header
		return !isAnswer(reply) || reply.Truncated
	}
	got, want := reply.Question[0], query.Question[0]
	return got.Qtype == want.Qtype && got.Qclass == want.Qclass && strings.EqualFold(got.Name, want.Name)
}

func isAnswer(reply *dns.Msg) bool {
	return reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError
}
