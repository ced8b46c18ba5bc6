package portal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"hooklane/controlplane/service"
)

func listEventTypes(v *visit) error {
	found, err := v.service.EventTypes.List(v.ctx, v.caller, v.pageQuery(maxRows))
	if err != nil {
		return err
	}
	slices.SortFunc(found.Data, func(a, b service.EventType) int { return cmp.Compare(a.Name, b.Name) })
	return show(v, "event_types", view[service.Page[service.EventType]]{
		Title: "Event types", Section: "types", Data: found,
	})
}

// eventTypeDetails is the data of an event type's page.
type eventTypeDetails struct {
	service.EventType
	Endpoints []service.Endpoint // that a test can be sent to
}

func showEventType(v *visit) (err error) {
	var t eventTypeDetails
	if t.EventType, err = v.service.EventTypes.Get(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	if t.Endpoints, err = v.endpointChoices(); err != nil {
		return err
	}
	return show(v, "event_type", view[eventTypeDetails]{Title: t.Name, Section: "types", Data: t})
}

// testEventType is testEndpoint for the endpoint that the form names.
func testEventType(v *visit) error {
	v.r.SetPathValue("id", v.field("endpoint"))
	return testEndpoint(v)
}

func sendAsyncAPI(v *visit) error {
	document, err := v.service.EventTypes.AsyncAPI(v.ctx, v.caller)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	v.download("asyncapi.json", text.Bytes())
	return nil
}
