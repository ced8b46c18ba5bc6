package queues

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"hooklane/dataplane/conns"
	"hooklane/internal/model"
)

// batch is the messages of one request. It is never empty, and all its messages are of one endpoint.
type batch struct {
	messages []*message
	sender   *Sender
	to       *Target
	clock    conns.Clock
	ctx      context.Context // ends at an abort or a shutdown, but has no deadline, since the clock's can move
}

// ended reports whether the batch has timed out or was cut short.
func (b *batch) ended() bool { return b.ctx.Err() != nil || b.clock.Expired() }

// part returns a batch of some of the messages, which has the time that is left.
func (b *batch) part(messages ...*message) *batch {
	part := *b
	part.messages = messages
	return &part
}

// send blocks until every message is reported.
func (b *batch) send() {
	var fit []*message
	for _, m := range b.messages {
		if r := b.to.service.prepare(m, b.to.signer); r.Fault != "" {
			b.report(m, r)
		} else {
			fit = append(fit, m)
		}
	}
	if len(fit) > 0 {
		b.to.service.put(b.part(fit...))
	}
}

// resultOf returns how an attempt went, given the result of the request that carried its message.
func resultOf(m *message, request model.Result) model.Result {
	if m.verdict == nil || !request.Delivered() {
		return request
	}
	r := *m.verdict
	r.EgressIP, r.CertificateExpires = request.EgressIP, request.CertificateExpires
	return r
}

// finish takes the result of the batch's request, and reports the messages.
//
// A service may refuse a whole request because of one message in it. So a message that was refused
// as invalid beside others is sent again by itself, and only that answer counts.
func (b *batch) finish(request model.Result) {
	var again sync.WaitGroup
	defer again.Wait()
	// A policy may allow only some types of event.
	otherType := func(m *message) bool { return m.EventType != b.messages[0].EventType }
	denied := request.StatusCode == http.StatusForbidden && slices.ContainsFunc(b.messages, otherType)
	for i, m := range b.messages {
		r := resultOf(m, request)
		r.Shared = i > 0 && request.Fault != ""
		invalid := r.Fault == model.FaultUnfit || r.StatusCode == http.StatusBadRequest
		if denied || invalid && len(b.messages) > 1 {
			again.Go(func() { b.to.service.put(b.part(m)) })
		} else {
			b.report(m, r)
		}
	}
}

func (b *batch) report(m *message, r model.Result) {
	if r.StatusCode == 0 && b.sender.pool.Closed() {
		r = conns.ShuttingDown()
	}
	r.Message, r.Snippet = conns.Text(r.Message), conns.Text(r.Snippet)
	b.clock.Stamp(&r, time.Now())
	m.reporter.Report(r)
}
