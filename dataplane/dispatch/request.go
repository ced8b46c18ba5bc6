package dispatch

import (
	"context"
	"sync"
	"time"

	"hooklane/internal/contract"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// maxRecipeBytes keeps an outcome within its topic's limit, even if JSON escapes every byte of its recipe.
const maxRecipeBytes = 16 << 10

// endpoint is what is needed to send to an endpoint, until its settings change.
type endpoint struct {
	// The loop sets these.
	sender      *mailbox
	minRevision int64

	// The rest belongs to that sender, which fills it in for the first request.
	prepared bool
	target
	revision  int64
	format    *contract.Format // nil if it takes events as they come
	narrowing sync.Mutex       // lets the endpoint use one core at most for that
}

func (to *endpoint) prepare(cfg *Config, id string) {
	e, _ := cfg.Catalog.Endpoint(id) // a lane sends only if there is one
	to.prepared, to.revision, to.format = true, e.Revision, e.CompiledFormat
	if e.Status == model.StatusDeleted { // a moment ago; its lane is about to hear
		to.refusal = &model.Result{LocalFault: true}
	} else {
		to.target = prepare(cfg, id, e.Target, time.Duration(e.Policy.Timeout))
	}
}

// request is an attempt on its way: from the loop to a sender, to the receiver, and back to the loop.
type request struct {
	senders *senders
	next    *request // in a mailbox
	attempt *lanes.Attempt
	to      *endpoint
	abort   context.Context // can end only if the body is large
	result  model.Result

	recipe   string // of the body that it sends
	checksum uint32
}

// start runs on the endpoint's sender.
func (req *request) start() {
	to, d := req.to, &req.attempt.Run.Delivery
	if !to.prepared {
		to.prepare(req.senders.cfg, d.Endpoint)
	}
	switch {
	case to.refusal != nil:
		req.refuse(*to.refusal)
	// A restored database uses revisions again, so an equal one is not proof enough.
	case to.format != nil && (d.Revision != to.revision || !to.format.Selected(d.Recipe)):
		go req.narrowAndSend(*d) // this takes time for each byte, which the sender's other endpoints must not wait for
	default:
		req.send(d)
	}
}

// narrowAndSend sends a delivery whose endpoint has changed since it was routed, and may now take less of it.
func (req *request) narrowAndSend(d model.Delivery) {
	cfg, to := req.senders.cfg, req.to
	to.narrowing.Lock()
	contract.Narrow(&d, cfg.Catalog.Types().Type(d.EventType), to.format, cfg.MaxEventBytes)
	to.narrowing.Unlock()
	if d.Fault != "" {
		req.refuse(model.Result{Fault: d.Fault, Message: d.Message})
		return
	}
	req.send(&d)
}

func (req *request) send(d *model.Delivery) {
	req.checksum = contract.Checksum(d.Body)
	if len(d.Recipe) <= maxRecipeBytes {
		req.recipe = d.Recipe
	}
	req.to.send(req.abort, req.senders.cfg, d, req.attempt.Number, req)
}

// refuse ends an attempt that sends nothing.
func (req *request) refuse(r model.Result) {
	r.StartedAt = time.Now()
	req.Report(r)
}

// Report implements egress.Reporter.
func (req *request) Report(r model.Result) {
	req.result = r
	req.result.Recipe, req.result.Checksum, req.result.Host = req.recipe, req.checksum, req.to.host
	if r.StatusCode == 0 && req.abort.Err() != nil {
		req.result.LocalFault, req.result.Message = true, "the sender ended the request early, to make room for others"
	}
	req.senders.results.put(req)
}
