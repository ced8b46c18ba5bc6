package portal

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"hooklane/controlplane/service"
)

// settingsForm is the data of the form that adds an endpoint, or changes one.
type settingsForm struct {
	Endpoint   service.Endpoint // of a new endpoint, only the type of its queue, if it has one
	Fields     settings
	RemoveAuth bool
	Catalog    []service.EventType
}

// Shown returns the digests of the stored settings.
func (f settingsForm) Shown() string { return settingsOf(f.Endpoint).Digests() }

// KeepsHeaderValue reports whether a header still has the stars that stand for its saved value.
func (f settingsForm) KeepsHeaderValue() bool {
	return strings.Contains(f.Fields["headers"], service.HeaderMask)
}

func (f settingsForm) events() []string {
	events, _ := readList(eventSeparators)(f.Fields["events"]) // nil if there are none
	return events
}

// Picked reports whether the endpoint names an event type of the catalog.
func (f settingsForm) Picked(name string) bool { return slices.Contains(f.events(), name) }

// Unpicked returns the patterns and event types that the picker has no box for.
func (f settingsForm) Unpicked() string {
	return strings.Join(slices.DeleteFunc(f.events(), func(name string) bool {
		return slices.ContainsFunc(f.Catalog, func(t service.EventType) bool { return t.Name == name })
	}), ", ")
}

// pickableTypes returns nothing if the catalog cannot be read. Types can be typed all the same.
func (v *visit) pickableTypes() []service.EventType {
	found, _ := v.service.EventTypes.List(v.ctx, v.caller, service.PageQuery{Limit: maxRows})
	slices.SortFunc(found.Data, func(a, b service.EventType) int { return cmp.Compare(a.Name, b.Name) })
	return found.Data
}

func showNewEndpoint(v *visit) error { return v.showNew(settings{}, nil) }

func (v *visit) showNew(fields settings, refused error) error {
	if !service.OpCreateEndpoint.Allows(v.caller) {
		return errReadOnly
	}
	form := settingsForm{Endpoint: service.Endpoint{Destination: v.typedQueue()}, Fields: fields, Catalog: v.pickableTypes()}
	maps.Copy(fields, v.fields("sasl", "plaintext"))
	for _, field := range valueOf(form.NewQueue()).Place {
		fields[field.Name] = v.field(field.Name)
	}
	return show(v, "new_endpoint", view[settingsForm]{
		Title: "Add an endpoint", Section: "endpoints", Problem: v.problemOf(refused), Data: form,
	})
}

func createEndpoint(v *visit) error {
	var created service.Endpoint
	typed := v.typedSettings()
	change, err := v.endpointChange(service.Endpoint{}, typed)
	if queue := v.typedQueue(); queue != nil { // the username and the password are then the queue's
		change.Destination, change.Auth = service.Set(*queue), service.Optional[service.Auth]{}
	}
	if err == nil {
		created, err = v.service.Endpoints.Create(v.ctx, v.caller, change)
	}
	if err != nil {
		return v.showNew(typed, err)
	}
	return v.showSecret("The endpoint is added", created)
}

func showSettings(v *visit) error {
	e, err := v.endpoint()
	if err != nil {
		return err
	}
	return v.showForm(settingsForm{Endpoint: e, Fields: settingsOf(e)}, nil)
}

func (v *visit) showForm(form settingsForm, refused error) error {
	form.Catalog = v.pickableTypes()
	return show(v, "settings", view[settingsForm]{
		Title: "Settings", Section: "endpoints", Address: v.ifSent(v.page("endpoints", form.Endpoint.ID) + "/settings"),
		Problem: v.problemOf(refused), Data: form,
	})
}

func saveSettings(v *visit) error {
	stored, err := v.endpoint()
	if err != nil {
		return err
	}
	var saved service.Endpoint
	edited, clash := v.editedSettings(settingsOf(stored))
	change, err := v.endpointChange(stored, edited)
	if err = cmp.Or(clash, err); err == nil {
		saved, err = v.service.Endpoints.Update(v.ctx, v.caller, stored.ID, change)
	}
	switch {
	case err != nil:
		return v.showForm(settingsForm{Endpoint: stored, Fields: edited, RemoveAuth: v.field("remove_auth") != ""}, err)
	case saved.Secret != "" || saved.PublicKey != stored.PublicKey:
		return v.showSecret("The signature has changed", saved)
	}
	return v.redirect(v.page("endpoints", stored.ID) + "?done=saved")
}
