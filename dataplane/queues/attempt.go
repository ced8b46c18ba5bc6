package queues

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"hooklane/dataplane/egress"
	"hooklane/internal/model"
)

// queueAttempt is a delivery on its way.
type queueAttempt struct {
	model.Delivery
	number  int
	sender  *Sender
	to      *Target
	started time.Time
	ctx     context.Context // ends at the deadline
	cancel  context.CancelFunc
	abort   context.Context
	parent  context.Context // of ctx
}

func (a *queueAttempt) deadline() time.Time { return a.started.Add(a.to.timeout) }

// excuse takes a wait on our own limits off the attempt's clock. It replaces ctx.
func (a *queueAttempt) excuse(waited time.Duration) {
	a.cancel()
	a.started = a.started.Add(waited)
	a.ctx, a.cancel = context.WithDeadline(a.parent, a.deadline())
}

func (a *queueAttempt) run() model.Result {
	a.parent = a.sender.ctx
	if a.abort.Done() != nil {
		var end context.CancelFunc
		a.parent, end = context.WithCancel(a.parent)
		defer end()
		defer context.AfterFunc(a.abort, end)()
	}
	a.ctx, a.cancel = context.WithDeadline(a.parent, a.deadline())
	r := a.to.service.put(a)
	a.cancel()
	if r.StatusCode == 0 && a.sender.ctx.Err() != nil {
		r = shuttingDown()
	}
	return a.finish(r)
}

func (a *queueAttempt) finish(r model.Result) model.Result {
	r.Message, r.Snippet = egress.Text(r.Message), egress.Text(r.Snippet)
	r.StartedAt, r.Duration = a.started, time.Since(a.started)
	r.NearTimeout = r.StatusCode != 0 && r.Duration > a.to.timeout/5*4
	return r
}

// header is a Kafka header, or an attribute of a message.
type header struct{ name, value string }

// headers signs the delivery, and returns what a webhook would carry.
func (a *queueAttempt) headers() []header {
	headers := []header{
		{"content-type", cmp.Or(a.ContentType, "application/json")}, {"webhook-event-type", a.EventType}, {"webhook-attempt", strconv.Itoa(a.number)},
	}
	for line := range strings.Lines(string(a.to.signer.AppendHeaders(nil, a.EventID, time.Now(), a.Body))) {
		name, value, _ := strings.Cut(line, ":")
		headers = append(headers, header{name, strings.TrimSpace(value)})
	}
	if a.Notice != "" {
		headers = append(headers, header{model.NoticeHeader, a.Notice})
	}
	return headers
}

// digest stands for a key that a service would not take.
func digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}
