package dispatch

import (
	"cmp"

	"hooklane/internal/contract"
	"hooklane/internal/model"
	"hooklane/lanes"
)

// batch is the events of one request to an endpoint that takes them as a list.
type batch struct {
	attempts []*lanes.Attempt
	items    []batchItem // one for each attempt
	id       string      // the request's webhook-id
}

// batchItem is what became of one event before the request was sent.
type batchItem struct {
	sent    sentBody
	fault   model.Fault // set if it was left out
	message string
}

func (req *request) formatAndSendBatch() {
	b := &batch{attempts: append([]*lanes.Attempt{req.attempt}, req.attempt.Others...)}
	b.items, req.batch = make([]batchItem, len(b.attempts)), b
	deliveries := make([]*model.Delivery, len(b.attempts))
	for i, a := range b.attempts {
		deliveries[i] = new(a.Run.Delivery)
	}
	if !req.format(deliveries...) {
		return
	}
	var fit []*model.Delivery
	number := 0
	for i, d := range deliveries {
		if d.Fault != "" {
			b.items[i] = batchItem{fault: d.Fault, message: d.Message}
			continue
		}
		b.items[i].sent = sentBodyOf(d)
		fit, number = append(fit, d), max(number, b.attempts[i].Number)
	}
	if fit == nil {
		req.refuse(model.Result{Fault: model.FaultRender})
		return
	}
	whole := joined(fit)
	b.id = whole.EventID
	req.to.send(req.abort, req.senders.cfg, whole, number, req)
}

// joined returns what stands for some deliveries in a request. Its id is the same whenever they are.
func joined(deliveries []*model.Delivery) *model.Delivery {
	whole := &model.Delivery{Tenant: deliveries[0].Tenant}
	ids, bodies := make([]string, len(deliveries)), make([][]byte, len(deliveries))
	for i, d := range deliveries {
		ids[i], bodies[i] = d.EventID, d.Body
		whole.Notice = cmp.Or(whole.Notice, d.Notice)
	}
	whole.EventID, whole.Body = model.DeriveID(model.BatchPrefix, ids...), contract.JoinBatch(bodies...)
	return whole
}

// resultsOf returns the result of each attempt, given that of their request.
func (b *batch) resultsOf(request *model.Result) []model.Result {
	results := make([]model.Result, len(b.items))
	for i, item := range b.items {
		if item.fault != "" {
			results[i] = model.Result{StartedAt: request.StartedAt, Fault: item.fault, Message: item.message}
			continue
		}
		results[i] = *request
		results[i].Recipe, results[i].Checksum = contract.InBatch(item.sent.recipe, b.id), item.sent.checksum
	}
	return results
}
