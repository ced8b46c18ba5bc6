package dispatch

import (
	"context"
	"time"

	"hooklane/dataplane/catalog"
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
	revision int64
	format   *contract.Format // nil if it takes events as they come
	batched  bool
}

func (to *endpoint) prepare(cfg *Config, id string) {
	e, _ := cfg.Catalog.Endpoint(id)
	if e == nil { // it was deleted so long ago that the topic has dropped it, and the node has only just read that
		e = &catalog.Endpoint{Endpoint: model.Endpoint{Status: model.StatusDeleted}}
	}
	to.prepared, to.revision, to.format, to.batched = true, e.Revision, e.CompiledFormat, e.Policy.Batch.On()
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
	owned   context.Context // ends when the node gives the partition up
	abort   context.Context // ends with owned or, if the body is large, to make room for others
	result  model.Result

	sent  sentBody
	batch *batch // nil unless the endpoint takes batches
}

// sentBody is what an attempt keeps of its body, so that the history can make that again.
type sentBody struct {
	recipe   string
	checksum uint32
}

func sentBodyOf(d *model.Delivery) sentBody {
	if len(d.Recipe) > maxRecipeBytes {
		return sentBody{checksum: contract.Checksum(d.Body)}
	}
	return sentBody{d.Recipe, contract.Checksum(d.Body)}
}

// start runs on the endpoint's sender. Work that takes long goes to a goroutine, so that the sender's other
// endpoints do not wait for it.
func (req *request) start() {
	to, d := req.to, &req.attempt.Run.Delivery
	if !to.prepared {
		to.prepare(req.senders.cfg, d.Endpoint)
	}
	switch {
	case to.refusal != nil:
		req.refuse(*to.refusal)
	case to.batched:
		go req.formatAndSendBatch()
	case len(req.attempt.Others) > 0: // it stopped taking batches a moment ago; its lane is about to hear
		req.refuse(model.Result{LocalFault: true})
	case to.mustNarrow(d) || to.format.Renders():
		go req.formatAndSend(*d)
	default:
		req.send(d)
	}
}

// mustNarrow reports whether the endpoint has changed since a delivery was routed, and may now take less of it.
func (to *endpoint) mustNarrow(d *model.Delivery) bool {
	// A restored database uses revisions again, so an equal one is not proof enough.
	return to.format != nil && (d.Revision != to.revision || !to.format.Selected(d.Recipe))
}

// format gives copies of deliveries their final bodies, or else faults. It waits for their tenant's turn at a core,
// and returns false if it has reported that the request was aborted meanwhile.
func (req *request) format(deliveries ...*model.Delivery) bool {
	cfg, to, cores, tenant := req.senders.cfg, req.to, req.senders.formatting, deliveries[0].Tenant
	if cores.Take(req.abort, tenant, 1) != nil {
		req.refuse(model.Result{LocalFault: true})
		return false
	}
	defer cores.Release(tenant, 1)
	for _, d := range deliveries {
		if to.mustNarrow(d) {
			contract.Narrow(d, cfg.Catalog.Types().Type(d.EventType), to.format, cfg.MaxEventBytes)
		}
		contract.Render(d, to.format, to.batched)
	}
	return true
}

func (req *request) formatAndSend(d model.Delivery) {
	switch {
	case !req.format(&d):
	case d.Fault != "":
		req.refuse(model.Result{Fault: d.Fault, Message: d.Message})
	default:
		req.send(&d)
	}
}

func (req *request) send(d *model.Delivery) {
	req.sent = sentBodyOf(d)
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
	req.result.Recipe, req.result.Checksum, req.result.Host = req.sent.recipe, req.sent.checksum, req.to.host
	if r.StatusCode == 0 && req.abort.Err() != nil {
		// Only large bodies show this message: the lanes drop the result of an attempt whose partition has gone.
		req.result.LocalFault, req.result.Message = true, "the sender ended the request early, to make room for others"
	}
	req.senders.results.put(req)
}
