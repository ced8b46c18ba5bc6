package queues

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"hooklane/dataplane/egress"
	"hooklane/dataplane/sign"
	"hooklane/internal/model"
	"hooklane/resolver"
)

// Sender sends to destinations. It is safe for concurrent use. The caller bounds the attempts in progress.
type Sender struct {
	egress     *egress.Client
	idle       *pool
	scramSlots chan struct{} // holds a token for each SCRAM login that computes

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	mu      sync.Mutex // orders the start of an attempt with Close
	running sync.WaitGroup
}

// New returns a Sender that borrows connections from client, and keeps up to a sixteenth of its limit idle.
func New(client *egress.Client, set *metrics.Set) *Sender {
	s := &Sender{egress: client, idle: newPool(max(1, client.MaxConns()/16), set), scramSlots: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/4))}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close ends the attempts in progress, and reports them before it returns.
func (s *Sender) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.running.Wait()
	s.idle.close()
	return nil
}

// service puts one message on a queue. It blocks.
type service interface {
	put(*queueAttempt) model.Result
}

// Target is where and how to send to one revision of an endpoint.
type Target struct {
	service service
	lender  egress.Lender
	owner   string // connections are shared only where all the settings and credentials are the same
	signer  *sign.Signer
	timeout time.Duration
	host    string
}

// Host returns the name or address of the first server.
func (t *Target) Host() string { return t.host }

// Prepare readies a target that has a Destination. A timeout of zero means a webhook's. The error quotes no credential.
func (s *Sender) Prepare(t model.Target, timeout time.Duration) (*Target, error) {
	d := t.Destination
	settings, err := json.Marshal(model.Target{Destination: d, Auth: t.Auth, CA: t.CA})
	if err != nil {
		return nil, err
	}
	target := &Target{
		lender: s.egress.Lender(t), owner: model.DeriveID("", string(settings)), timeout: cmp.Or(timeout, egress.DefaultTimeout),
	}
	if target.signer, err = sign.New(t.Signing); err != nil {
		return nil, err
	}
	var servers []resolver.URL
	for _, raw := range d.Servers() {
		server, err := s.egress.ParseURL(raw)
		if err != nil {
			return nil, err
		}
		servers, target.host = append(servers, server), cmp.Or(target.host, server.Host)
	}
	target.service, err = serviceOf(d, servers)
	return target, err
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
		return &pubSub{server: servers[0], topic: d.Topic, account: serviceAccount{Credentials: d.Credentials}}, nil
	}
	return nil, fmt.Errorf("destination %q is not known to this version of Hooklane", d.Type)
}

// Send makes attempt number n at a delivery, and never blocks. The delivery's body must never change.
// The attempt is cut short if abort ends.
func (s *Sender) Send(abort context.Context, to *Target, d *model.Delivery, n int, reporter egress.Reporter) {
	a := &queueAttempt{Delivery: *d, number: n, sender: s, to: to, started: time.Now(), abort: abort}
	s.mu.Lock()
	open := s.ctx.Err() == nil
	if open {
		s.running.Go(func() { reporter.Report(a.run()) })
	}
	s.mu.Unlock()
	if !open {
		reporter.Report(a.finish(shuttingDown()))
	}
}
