package resolver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// The faults of a name.
var (
	errInvalidName = errors.New("it is not a valid host name")
	errNoSuchName  = errors.New("the name does not exist; check its spelling and its DNS records")
	errNoAddress   = errors.New("the name has no A or AAAA record")
	errDangling    = errors.New("its CNAME record points to a name that has no address")
	errAliasLoop   = errors.New("its CNAME records form a loop, or too long a chain")
	errSilent      = errors.New("its name servers did not answer in time")
	errFailing     = errors.New("its name servers gave an error; check the domain's delegation and DNSSEC")
)

// answer is what was learnt of a name, before the guard has seen it.
type answer struct {
	addrs []netip.Addr
	err   error // nil if there are addresses
	ttl   time.Duration
}

// unanswered reports whether the servers said nothing about the name, not even no.
func (a answer) unanswered() bool {
	return brokenZone(a.err) || errors.Is(a.err, ErrUnavailable)
}

func brokenZone(err error) bool { return errors.Is(err, errSilent) || errors.Is(err, errFailing) }

// lookUp asks the hosts file and then DNS, and decides whose fault a failure is.
func (r *Resolver) lookUp(ctx context.Context, host string) answer {
	if addrs := r.hosts.find(host); addrs != nil {
		return answer{addrs: addrs, ttl: failureTTL}
	}
	a := answer{err: errInvalidName, ttl: maxNegativeTTL}
	if checkName(host) == nil {
		a = merge(r.askBoth(ctx, host+"."))
	}
	switch {
	case a.err == nil:
	case a.unanswered() && !r.upstreams.working(ctx), errors.Is(a.err, ErrUnavailable):
		a = answer{err: ErrUnavailable, ttl: unavailableTTL}
	default:
		a.err = fmt.Errorf("cannot resolve %s: %w", host, a.err)
	}
	return a
}

// askBoth asks for both families at once. Once one family has an answer, the other
// gets only a little longer, because some name servers ignore AAAA queries.
func (r *Resolver) askBoth(ctx context.Context, name string) (v4, v6 answer) {
	ctx, cancel := context.WithTimeout(ctx, r.limits.lookup)
	defer cancel()
	// A timer that fires after the return cancels nothing, so neither is stopped.
	var second sync.WaitGroup
	second.Go(func() {
		v6 = r.follow(ctx, name, dns.TypeAAAA)
		if v6.err == nil {
			time.AfterFunc(r.limits.lateA, cancel)
		}
	})
	// NXDOMAIN covers every type, but is believed only of A (RFC 4074, section 4.2).
	v4 = r.follow(ctx, name, dns.TypeA)
	if v4.err == nil || errors.Is(v4.err, errNoSuchName) {
		time.AfterFunc(r.limits.lateAAAA, cancel)
	}
	second.Wait()
	return v4, v6
}

// follow asks for one family, and again wherever a reply breaks off in a chain of aliases.
func (r *Resolver) follow(ctx context.Context, name string, qtype uint16) answer {
	c := chain{name: name, qtype: qtype, ttl: maxTTL}
	for {
		reply, err := r.upstreams.ask(ctx, c.name, qtype)
		if err != nil {
			return answer{err: err, ttl: failureTTL}
		}
		if a, complete := c.read(reply); complete {
			return a
		}
	}
}

// merge makes one answer of the two families'.
func merge(v4, v6 answer) answer {
	if v4.err == nil && v6.err == nil {
		return answer{addrs: slices.Concat(v4.addrs, v6.addrs), ttl: min(v4.ttl, v6.ttl)}
	}
	best, other := v4, v6
	if v6.err == nil || v6.unanswered() && errors.Is(v4.err, errNoAddress) {
		best, other = v6, v4
	}
	if best.err != nil || other.unanswered() {
		best.ttl = min(best.ttl, other.ttl)
	}
	return best
}
