package service

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/registry"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

// DryRunOptions names an event, and the payload format to show it in.
type DryRunOptions struct {
	Event    json.RawMessage `json:"event,omitempty" doc:"As it would be published."`
	EventID  string          `json:"event_id,omitempty" doc:"In place of event: one from the history."`
	Endpoint string          `json:"endpoint,omitempty" doc:"Start from this endpoint's settings, which the next five change."`

	APIVersion Optional[string]   `json:"api_version,omitzero"`
	Payload    Optional[string]   `json:"payload,omitzero"`
	Fields     Optional[[]string] `json:"fields,omitzero" maxItems:"100"`
	Filter     Optional[string]   `json:"filter,omitzero"`
	Template   Optional[string]   `json:"template,omitzero"`
}

// DryRun is what an endpoint would get.
type DryRun struct {
	Body   json.RawMessage `json:"body,omitempty" doc:"Byte for byte, if the result is sent and it is JSON."`
	Base64 []byte          `json:"body_base64,omitempty" doc:"In place of body, if it is not."`

	Result     string      `json:"result" enum:"sent,filtered,invalid,render_failed,filter_failed"`
	Message    *string     `json:"message" doc:"Of the last three results."`
	APIVersion *model.Date `json:"api_version" doc:"Null if the catalog has no version of the type."`
	Notice     *string     `json:"deprecation_notice"`
}

// DryRun shows an event in any payload format, and sends nothing.
func (s Events) DryRun(ctx context.Context, by auth.Caller, o DryRunOptions) (DryRun, error) {
	return run(ctx, s.core, by, OpDryRun, o, func(ctx context.Context, c *call) (none DryRun, err error) {
		// With no endpoint, the newest version is used, however far it is rolled out.
		to := registry.Endpoint{Tenant: c.tenant}
		to.Format = &model.PayloadFormat{Version: contract.NewestVersion}
		if o.Endpoint != "" {
			if to, err = c.Registry.Endpoint(ctx, by.Scope(), strings.TrimSpace(o.Endpoint)); err != nil {
				return none, err
			}
		}
		if err := (formatChange{o.APIVersion, o.Payload, o.Fields, o.Filter, o.Template}).apply(&to.Format); err != nil {
			return none, err
		}
		d, content, err := o.event(ctx, c, to.Tenant)
		if err != nil {
			return none, err
		}
		types, err := c.Registry.Catalog(ctx)
		if err != nil {
			return none, err
		}
		return dryRun(contract.NewEvent(types.Type(d.EventType), content, c.MaxEventBytes), d, &to), nil
	})
}

// event returns the event that the options give, or the one in the history that they name. The delivery only names it.
func (o DryRunOptions) event(ctx context.Context, c *call, tenant string) (d model.Delivery, none event.Content, _ error) {
	switch {
	case (o.Event == nil) == (o.EventID == ""):
		return d, none, invalidf("event", "or event_id is required, and only one of them")
	case o.Event != nil:
		e, err := event.Parse(o.Event, c.MaxEventBytes)
		if err != nil {
			return d, none, eventError(err)
		}
		e.ID = cmp.Or(e.ID, model.NewID(model.EventPrefix, time.Now()))
		d = model.Delivery{Tenant: cmp.Or(tenant, e.Tenant), EventID: e.ID, EventType: e.Type}
		return d, e.Content(nil, time.Now().Truncate(time.Millisecond)), nil
	case c.History == nil:
		return d, none, historyOff(": give the whole event")
	}
	t, e, err := findEvent(ctx, c, tenant, strings.TrimSpace(o.EventID))
	if err != nil {
		return d, none, err
	}
	content, err := loadContent(ctx, c, t, e)
	if err != nil {
		return d, none, err
	}
	return model.Delivery{Tenant: e.Tenant, EventID: e.ID, EventType: e.Type}, content, c.audit(ctx, tenant, e.ID, "")
}

func dryRun(e *contract.Event, d model.Delivery, to *registry.Endpoint) DryRun {
	d.Endpoint = to.ID
	shown, format := DryRun{Result: "sent"}, contract.NewFormat(to.Format)
	switch err := e.Validate(); {
	case err != nil:
		shown.Result, d.Message = "invalid", err.Error()
	case !e.Fill(&d, format):
		shown.Result = "filtered"
	default:
		contract.Render(&d, format, to.Policy.Batch.On())
	}
	if d.Fault != "" {
		shown.Result = string(d.Fault) + "_failed"
	} else if d.Body != nil && to.Policy.Batch.On() {
		d.Body = contract.JoinBatch(d.Body)
	}
	shown.Message, shown.Notice = orNull(d.Message), orNull(d.Notice)
	shown.APIVersion = orNull(e.Version(to.ID, cmp.Or(to.Format, new(model.PayloadFormat)).Version))
	shown.Body, shown.Base64 = SplitBody(d.Body)
	return shown
}
