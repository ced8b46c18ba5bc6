package svix

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

type endpointIn struct {
	URL         optional[string]            `json:"url"`
	UID         optional[string]            `json:"uid"`
	Description optional[string]            `json:"description"`
	Disabled    optional[bool]              `json:"disabled"`
	EventTypes  optional[[]string]          `json:"eventTypes"`
	FilterTypes optional[[]string]          `json:"filterTypes"` // its older name
	Channels    optional[[]string]          `json:"channels"`
	Metadata    optional[map[string]string] `json:"metadata"`
	Secret      optional[string]            `json:"secret"`
	Headers     optional[map[string]string] `json:"headers"`
	throttle
	Rest rest `json:",embed"`
}

// endpointFields is what every answer has of an endpoint.
type endpointFields struct {
	ID          string   `json:"id"`
	UID         *string  `json:"uid"`
	URL         string   `json:"url"`
	Description string   `json:"description"`
	Disabled    bool     `json:"disabled"`
	EventTypes  []string `json:"eventTypes"`
	FilterTypes []string `json:"filterTypes"`
	Channels    []string `json:"channels"`
	throttleOut
	// Version has no effect in Svix either, but older SDKs need it.
	Version   int       `json:"version"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

type endpointOut struct {
	endpointFields
	Metadata map[string]string `json:"metadata"`
}

func endpointID(e service.Endpoint) string { return cmp.Or(e.SvixID, endpointIDs.show(e.ID)) }

// urlOf stands in for the URL that Svix's API requires, if the endpoint is a queue or is not known.
func urlOf(e service.Endpoint) string { return cmp.Or(e.URL, "hooklane:"+e.ID) }

func showEndpoint(e service.Endpoint) endpointOut {
	types := e.Events
	if slices.Contains(types, "*") {
		types = nil
	}
	return endpointOut{endpointFields{
		ID: endpointID(e), UID: e.ExternalID, URL: urlOf(e), Description: e.Description, Disabled: !e.Status.Collects(),
		EventTypes: types, FilterTypes: types, Channels: e.Channels, throttleOut: showRate(valueOf(e.RateLimit)),
		Version: 1, CreatedAt: e.CreatedAt, UpdatedAt: cmp.Or(e.UpdatedAt, e.CreatedAt),
	}, e.Metadata}
}

// patch returns the change that the fields which are given make.
func (in endpointIn) patch(x *exchange) (service.EndpointChange, error) {
	rate, badRate := in.rate()
	change := service.EndpointChange{
		URL: in.URL, ExternalID: in.UID, Description: in.Description, Disabled: in.Disabled,
		Events: either(in.EventTypes, in.FilterTypes), Channels: in.Channels, Metadata: in.Metadata, RateLimit: rate,
		KnownEvents: true, MovesHeaders: true, LoginInURL: true,
	}
	// Svix pings nothing. But a tenant's own credentials must still prove that a server wants its webhooks.
	if x.by.IsOperator() {
		change.Verify = service.Set(false)
	} else if !in.Disabled.Value {
		change.Disabled = optional[bool]{}
	}
	if url, login := model.CutLogin(in.URL.Value); login.Type != "" {
		change.URL.Value = url
		change.Auth = service.Set(service.Auth{Type: login.Type, Username: login.Username, Password: login.Password})
	}
	if in.Headers.HasValue() {
		change.Headers = in.Headers
	}
	if in.Secret.HasValue() {
		change.Secret = in.Secret
	}
	if model.IsPrivateKey(in.Secret.Value) {
		change.Signature = service.Set(string(model.SchemeEd25519))
	}
	return change, cmp.Or(
		in.Rest.check("id", "createdAt", "updatedAt", "version"),
		notNull("url", in.URL),
		checkUID("uid", in.UID, model.SvixEndpointPrefix),
		typePattern.checkList("eventTypes", change.Events),
		channelName.checkList("channels", in.Channels),
		checkHeaderNames(maps.Keys(in.Headers.Value)),
		badRate,
	)
}

// whole is patch for a create or a PUT. It leaves alone the settings that Svix's API does not have.
func (in endpointIn) whole(x *exchange) (service.EndpointChange, error) {
	in.UID, in.Description, in.Metadata = orReset(in.UID), orReset(in.Description), orReset(in.Metadata)
	in.EventTypes, in.Channels, in.ThrottleRate = orReset(in.EventTypes), orReset(in.Channels), orReset(in.ThrottleRate)
	in.Disabled = service.Set(in.Disabled.Value)
	change, err := in.patch(x)
	return change, cmp.Or(required("url", in.URL.Given), err)
}

func listEndpoints(x *exchange) error {
	q := x.query()
	p := q.orderedPager(false)
	if q.err != nil {
		return q.err
	}
	found, err := x.service.Endpoints.Scan(x.ctx, x.by, p.Scan)
	return answer(x, http.StatusOK, showList(p, found, showEndpoint), err)
}

func createEndpoint(x *exchange) error {
	in, badBody := decode[endpointIn](x)
	change, err := in.whole(x)
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	e, err := x.service.Endpoints.Create(x.once(), x.by, change)
	return answer(x, http.StatusCreated, showEndpoint(e), err)
}

func getEndpoint(x *exchange) error {
	e, err := x.service.Endpoints.GetSettings(x.ctx, x.by, x.endpoint())
	return answer(x, http.StatusOK, showEndpoint(e), err)
}

func putEndpoint(x *exchange) error {
	in, badBody := decode[endpointIn](x)
	change, err := in.whole(x)
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	e, err := x.updateEndpoint(change, !in.Disabled.Value)
	isNew := isNotFound(err)
	if isNew {
		e, err = x.service.Endpoints.Create(x.ctx, x.by, change)
	}
	return answer(x, createdOrOK(isNew), showEndpoint(e), err)
}

func patchEndpoint(x *exchange) error {
	in, badBody := decode[endpointIn](x)
	change, err := in.patch(x)
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	e, err := x.updateEndpoint(change, !in.Disabled.Or(true))
	return answer(x, http.StatusOK, showEndpoint(e), err)
}

// updateEndpoint enables by a call of its own for a tenant's credentials, since that takes a ping.
func (x *exchange) updateEndpoint(change service.EndpointChange, enable bool) (service.Endpoint, error) {
	e, err := x.service.Endpoints.Update(x.ctx, x.by, x.endpoint(), change)
	if err == nil && enable && !e.Status.Collects() {
		return x.service.Endpoints.Enable(x.ctx, x.by, e.ID, service.EnableOptions{})
	}
	return e, err
}

func deleteEndpoint(x *exchange) error {
	return x.noContent(x.service.Endpoints.Delete(x.ctx, x.by, x.endpoint()))
}

type statsOut struct {
	Success  int64 `json:"success"`
	Fail     int64 `json:"fail"`
	Pending  int64 `json:"pending"`
	Sending  int64 `json:"sending"`
	Canceled int64 `json:"canceled"`
}

func getStats(x *exchange) error {
	const defaultSpan, maxSpan = 28 * 24 * time.Hour, 366 * 24 * time.Hour
	q := x.query()
	w := service.Window{Until: cmp.Or(q.time("until"), time.Now())}
	w.Since = cmp.Or(q.time("since"), w.Until.Add(-defaultSpan))
	if w.Until.Sub(w.Since) > maxSpan {
		q.fail(&problem{http.StatusBadRequest, "invalid_range", "since must be at most a year before until"})
	}
	if q.err != nil {
		return q.err
	}
	t, err := x.service.History.Totals(x.ctx, x.by, x.endpoint(), w)
	return answer(x, http.StatusOK, statsOut{t.Succeeded, t.Failed, t.Unattempted, t.Retrying, t.Cancelled}, err)
}
