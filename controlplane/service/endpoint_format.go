package service

import (
	"cmp"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/model"
)

const (
	payloadFull        = "full"
	payloadThin        = "thin"
	payloadCloudEvents = "cloudevents"
)

// formatChange is the fields that make up a payload format.
type formatChange struct {
	version, payload Optional[string]
	fields           Optional[[]string]
	filter, template Optional[string]
}

// apply makes a new *dst, and does not change the old format, which other copies of the endpoint may share.
func (c formatChange) apply(dst **model.PayloadFormat) error {
	if !c.version.Given && !c.payload.Given && !c.fields.Given && !c.filter.Given && !c.template.Given {
		return nil
	}
	f := *cmp.Or(*dst, new(model.PayloadFormat))
	c.version.assignTo((*string)(&f.Version))
	c.fields.assignTo(&f.Fields)
	c.filter.assignTo(&f.Filter)
	c.template.assignTo(&f.Template)
	kind, err := choice("payload", c.payload.Value, payloadFull, payloadThin, payloadCloudEvents)
	if c.payload.Given {
		f.Thin, f.CloudEvents = kind == payloadThin, kind == payloadCloudEvents
	}
	if c.fields.HasValue() && len(c.fields.Value) == 0 { // it could mean all, or none
		err = invalidf("fields", `must list at least one path; null sends all, and "payload":"thin" none`)
	}
	if err == nil {
		*dst, err = contract.CheckFormat(f)
	}
	return err
}

const (
	defaultBatchEvents = 100
	defaultBatchWait   = time.Second
	maxBatchWait       = time.Minute
)

// Batching says how an endpoint's events are gathered into requests. It is given and shown in the same shape.
type Batching struct {
	MaxEvents Optional[int]    `json:"max_events,omitzero" minimum:"1" maximum:"1000" doc:"100 by default."`
	MaxWait   Optional[string] `json:"max_wait,omitzero" doc:"How long an event waits for others: 1s by default, up to 1m."`
}

func showBatch(b model.Batching) *Batching {
	if !b.On() {
		return nil
	}
	return &Batching{Set(b.MaxEvents), Set(b.MaxWait.String())}
}

// applyBatch keeps the part that a change leaves out, as a change of retry does.
func applyBatch(given Optional[Batching], b *model.Batching) (err error) {
	if !given.HasValue() {
		if given.Null {
			*b = model.Batching{}
		}
		return nil
	}
	given.Value.MaxEvents.assignTo(&b.MaxEvents)
	if wait := given.Value.MaxWait; wait.HasValue() {
		b.MaxWait, err = parseDuration("batch.max_wait", wait.Value, maxBatchWait)
	} else if wait.Null {
		b.MaxWait = 0
	}
	b.MaxEvents, b.MaxWait = cmp.Or(b.MaxEvents, defaultBatchEvents), cmp.Or(b.MaxWait, model.Duration(defaultBatchWait))
	return err
}

func checkBatch(e *registry.Endpoint) error {
	switch {
	case !e.Policy.Batch.On():
	case e.Target.Destination != nil:
		return invalidf("batch", "is for a url, not for a destination, which gets a message for each event: set it to null")
	case e.Format != nil && e.Format.Template != "":
		return invalidf("batch", "cannot be used with a template, which makes the whole body: set one of them to null").
			plainly("cannot be used with a template, which makes the whole body")
	}
	return nil
}
