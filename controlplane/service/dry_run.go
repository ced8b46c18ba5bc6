package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"hooklane/controlplane/history"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/replay"
	"hooklane/internal/contract"
	"hooklane/internal/event"
	"hooklane/internal/model"
)

type dryRunOptions struct {
	Event    json.RawMessage `json:"event,omitempty" doc:"As it would be published."`
	EventID  string          `json:"event_id,omitempty" doc:"In place of event: one from the history."`
	Endpoint string          `json:"endpoint,omitempty" doc:"Start from this endpoint's settings, which the next four change."`

	APIVersion Optional[string]   `json:"api_version,omitzero"`
	Payload    Optional[string]   `json:"payload,omitzero"`
	Fields     Optional[[]string] `json:"fields,omitzero" maxItems:"100"`
	Filter     Optional[string]   `json:"filter,omitzero"`
}

type dryRunRequest struct {
	Tenant string `header:"Hooklane-Tenant"`
	Body   dryRunOptions
}

// dryRun is what an endpoint would get. Its body is spliced in, not encoded.
type dryRun struct {
	Body   json.RawMessage `json:"body,omitempty" doc:"Byte for byte, if the result is sent and it is JSON."`
	Base64 []byte          `json:"body_base64,omitempty" doc:"In place of body, if it is not."`

	Result     string      `json:"result" enum:"sent,filtered,invalid,render_failed,filter_failed"`
	Message    *string     `json:"message" doc:"Of the last three results."`
	APIVersion *model.Date `json:"api_version" doc:"Null if the catalog has no version of the type."`
	Notice     *string     `json:"deprecation_notice"`
}

func (s *Server) dryRun(ctx context.Context, in *dryRunRequest) (_ *verbatim, err error) {
	o, to := &in.Body, registry.Endpoint{Tenant: in.Tenant}
	if o.Endpoint != "" {
		if to, err = s.cfg.Registry.Endpoint(ctx, scopeOf(in.Tenant), strings.TrimSpace(o.Endpoint)); err != nil {
			return nil, err
		}
	} else {
		to.Form = &model.Form{Version: contract.NewestVersion} // however far it is rolled out
	}
	if err := applyPayloadFormat(o.APIVersion, o.Payload, o.Fields, o.Filter, &to.Form); err != nil {
		return nil, err
	}
	eventType, content, err := s.subjectOf(ctx, to.Tenant, o)
	if err != nil {
		return nil, err
	}
	types, err := s.cfg.Registry.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return verbatimJSON(tryOut(contract.NewEvent(types.Type(eventType), content, s.cfg.MaxEventBytes), &to)), nil
}

func (s *Server) subjectOf(ctx context.Context, tenant string, o *dryRunOptions) (eventType string, c event.Content, err error) {
	switch {
	case (o.Event == nil) == (o.EventID == ""):
		return "", c, invalidf("event", "or event_id is required, and only one of them")
	case o.Event != nil:
		e, err := event.Parse(o.Event, s.cfg.MaxEventBytes)
		if err != nil {
			return "", c, eventProblem(err)
		}
		e.ID = cmp.Or(e.ID, model.NewID(model.EventPrefix, time.Now()))
		return e.Type, e.Content(nil, time.Now().Truncate(time.Millisecond)), nil
	case s.cfg.History == nil:
		return "", c, refuse(http.StatusNotImplemented, "history_off", "this Hooklane runs with --history none: give the whole event")
	}
	t, e, err := s.findEvent(ctx, tenant, strings.TrimSpace(o.EventID))
	if err != nil {
		return "", c, err
	}
	contents, err := s.loadContents(ctx, t, []history.Event{e}, 1)
	if err != nil || contents[0].Envelope == nil {
		return "", c, cmp.Or(err, replay.ErrPayloadExpired)
	}
	return e.Type, contents[0], s.cfg.Store.Audit.Record(ctx, tenant, e.ID, "")
}

func tryOut(forms *contract.Event, to *registry.Endpoint) []byte {
	d, shown := model.Delivery{Endpoint: to.ID}, dryRun{Result: "sent"}
	switch err := forms.Validate(); {
	case err != nil:
		shown.Result, d.Message = "invalid", err.Error()
	case !forms.Fill(&d, contract.NewForm(to.Form)):
		shown.Result = "filtered"
	case d.Fault != "":
		shown.Result = string(d.Fault) + "_failed"
	}
	shown.Message, shown.Notice = orNull(d.Message), orNull(d.Notice)
	shown.APIVersion = orNull(forms.Version(to.ID, cmp.Or(to.Form, new(model.Form)).Version))
	start, encoded := spliceBody(d.Body)
	shown.Base64 = encoded
	rest, _ := json.Marshal(shown) // of strings
	return append(start, rest[1:]...)
}

// spliceBody begins an object with a webhook's body, byte for byte. A body that is not JSON is returned to be encoded.
func spliceBody(body []byte) (start, toEncode []byte) {
	if utf8.Valid(body) && json.Valid(body) {
		return fmt.Appendf(nil, `{"body":%s,`, body), nil
	}
	return []byte("{"), body
}
