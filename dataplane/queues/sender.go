package queues

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"hooklane/dataplane/egress"
	"hooklane/dataplane/sign"
	"hooklane/internal/model"
	"hooklane/resolver"

	"hooklane/dataplane/conns"
)

// Sender sends to destinations. It is safe for concurrent use.
// Closing its pool ends and reports the attempts in progress.
type Sender struct {
	pool       *conns.Pool
	userAgent  string
	scramSlots chan struct{} // holds an element for each SCRAM login that is computing
}

// New returns a Sender that gets its connections from pool.
func New(pool *conns.Pool, userAgent string) *Sender {
	return &Sender{pool, userAgent, make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/4))}
}

// service is a kind of queue.
type service interface {
	batching() batching
	// prepare signs a message, if the service has a place for that. A Fault says that it can never take the message.
	prepare(*message, *sign.Signer) model.Result
	// put sends prepared messages, and blocks until it has called finish for all of them.
	put(*batch)
}

// Target is where and how to send to one revision of an endpoint.
type Target struct {
	service  service
	identity *conns.Identity
	signer   *sign.Signer
	timeout  time.Duration
	host     string
	gatherer gatherer
}

// Host returns the name or address of the first server.
func (t *Target) Host() string { return t.host }

// Prepare does once what all messages to a destination share. A timeout of zero means 15 s.
// The error quotes no credential.
func (s *Sender) Prepare(t model.Target, timeout time.Duration) (_ *Target, err error) {
	target := &Target{identity: s.pool.Identity(t), timeout: cmp.Or(timeout, conns.DefaultTimeout)}
	if target.signer, err = sign.New(t.Signing); err != nil {
		return nil, err
	}
	var servers []resolver.URL
	for _, raw := range t.Destination.Servers() {
		server, err := s.pool.ParseURL(raw)
		if err != nil {
			return nil, err
		}
		servers = append(servers, server)
		target.host = cmp.Or(target.host, server.Host)
	}
	if target.service, err = serviceOf(t.Destination, servers); err != nil {
		return nil, err
	}
	target.gatherer.batching, target.gatherer.open = target.service.batching(), map[groupKey]*group{}
	return target, nil
}

func serviceOf(d *model.Destination, servers []resolver.URL) (service, error) {
	switch {
	case d.Type == model.DestinationKafka && len(servers) > 0:
		return newKafka(d, servers)
	case d.Type == model.DestinationSQS:
		return sqs{newAWS(d, servers[0], "sqs"), d.QueueURL}, nil
	case d.Type == model.DestinationEventBridge:
		return eventBridge{newAWS(d, servers[0], "events"), d.EventBus, d.Source}, nil
	case d.Type == model.DestinationPubSub:
		return &pubSub{server: servers[0], topic: d.Topic, tokens: newTokenSource(d.Credentials)}, nil
	}
	return nil, fmt.Errorf("destination %q is not known to this version of Hooklane", d.Type)
}

// Send makes attempt number n at a delivery, and never blocks. The delivery's body must never change.
// The attempt is cut short if abort ends. It shares its request only with attempts that have the same abort.
func (s *Sender) Send(abort context.Context, to *Target, d *model.Delivery, n int, reporter egress.Reporter) {
	fresh := to.gatherer.add(&message{Delivery: *d, number: n, reporter: reporter}, abort.Done())
	if fresh == nil {
		return
	}
	s.pool.Go(abort, func(ctx context.Context) {
		defer to.gatherer.end()
		b := &batch{messages: to.gatherer.await(ctx, fresh), sender: s, to: to, ctx: ctx}
		b.clock = conns.Clock{Started: time.Now(), Timeout: to.timeout}
		b.send()
	})
}
