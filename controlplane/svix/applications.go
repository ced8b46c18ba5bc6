package svix

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

type applicationIn struct {
	Name     optional[string]            `json:"name"`
	UID      optional[string]            `json:"uid"`
	Metadata optional[map[string]string] `json:"metadata"`
	throttle
	Rest rest `json:",embed"`
}

type applicationOut struct {
	ID       string            `json:"id"`
	UID      string            `json:"uid,omitzero"`
	Name     string            `json:"name"`
	Metadata map[string]string `json:"metadata"`
	throttleOut
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
	// Tenant is Hooklane's own addition.
	Tenant string `json:"tenant"`
}

func showApplication(a service.Application) applicationOut {
	return applicationOut{
		ID: a.ID, UID: a.UID, Name: cmp.Or(a.Name, a.Tenant), Metadata: a.Metadata, throttleOut: showRate(a.RateLimit),
		CreatedAt: a.CreatedAt, UpdatedAt: a.UpdatedAt, Tenant: a.Tenant,
	}
}

// patch returns the change that the fields which are given make.
func (in applicationIn) patch(x *exchange) (service.ApplicationChange, error) {
	rate, badRate := in.rate()
	err := cmp.Or(in.Rest.check("id", "createdAt", "updatedAt", "tenant"), notNull("name", in.Name), badRate)
	if in.Name.HasValue() && strings.TrimSpace(in.Name.Value) == "" {
		err = invalid("name", "must not be empty")
	}
	// A tenant's own id may be its uid, though it has characters that Svix does not allow. So may a key's prefix.
	if uid := in.UID; uid.Value == "" || uid.Value != x.app.Tenant {
		if rest, found := strings.CutPrefix(uid.Value, x.by.TenantPrefix()); found && rest != "" {
			uid.Value = rest
		}
		err = cmp.Or(err, checkUID("uid", uid, model.ApplicationPrefix))
	}
	return service.ApplicationChange{
		UID: in.UID, Settings: service.TenantChange{Name: in.Name, Metadata: in.Metadata, RateLimit: rate},
	}, err
}

// whole is patch for a create or a PUT.
func (in applicationIn) whole(x *exchange) (service.ApplicationChange, error) {
	in.UID, in.Metadata, in.ThrottleRate = orReset(in.UID), orReset(in.Metadata), orReset(in.ThrottleRate)
	change, err := in.patch(x)
	return change, cmp.Or(required("name", in.Name.Given), err)
}

func listApplications(x *exchange) error {
	q := x.query()
	p := q.orderedPager(true)
	selected := service.ApplicationQuery{
		Scan:                 p.Scan,
		WithEndpoints:        q.flag("exclude_apps_with_no_endpoints", false),
		WithEnabledEndpoints: q.flag("exclude_apps_with_disabled_endpoints", false),
	}
	if name := "exclude_apps_with_svix_play_endpoints"; q.flag(name, false) {
		q.fail(invalidQuery(name, "is not supported"))
	}
	if q.err != nil {
		return q.err
	}
	found, err := x.service.Applications.List(x.ctx, x.by, selected)
	return answer(x, http.StatusOK, showList(p, found, showApplication), err)
}

func createApplication(x *exchange) error {
	q := x.query()
	getIfExists := q.flag("get_if_exists", false)
	in, badBody := decode[applicationIn](x)
	change, badField := in.whole(x)
	if err := cmp.Or(q.err, badBody, badField); err != nil {
		return err
	}
	// Platforms make this call before each message, so the usual case writes nothing.
	getIfExists = getIfExists && in.UID.HasValue()
	if getIfExists && x.enter(in.UID.Value) == nil {
		return getApplication(x)
	}
	a, err := x.service.Applications.Create(x.once(), x.by, "", change)
	if getIfExists && hasCode(err, service.CodeApplicationExists) && x.enter(in.UID.Value) == nil {
		return getApplication(x)
	}
	return answer(x, http.StatusCreated, showApplication(a), err)
}

func getApplication(x *exchange) error {
	a, err := x.service.Applications.Get(x.ctx, x.by)
	return answer(x, http.StatusOK, showApplication(a), err)
}

// putApplication gives a new application the id in the path, if that is one. An import keeps Svix's ids that way.
func putApplication(x *exchange) error {
	in, badBody := decode[applicationIn](x)
	change, err := in.whole(x)
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	var a service.Application
	switch name := x.r.PathValue("app"); {
	case x.app.ID != "":
		a, err = x.service.Applications.Update(x.ctx, x.by, change)
	case model.IsSvixID(model.ApplicationPrefix, name):
		a, err = x.service.Applications.Create(x.ctx, x.by, name, change)
	default:
		a, err = x.service.Applications.Create(x.ctx, x.by, "", change)
	}
	return answer(x, createdOrOK(x.app.ID == ""), showApplication(a), err)
}

func patchApplication(x *exchange) error {
	in, badBody := decode[applicationIn](x)
	change, err := in.patch(x)
	if err := cmp.Or(badBody, err); err != nil {
		return err
	}
	a, err := x.service.Applications.Update(x.ctx, x.by, change)
	return answer(x, http.StatusOK, showApplication(a), err)
}

func deleteApplication(x *exchange) error {
	return x.noContent(x.service.Tenants.Delete(x.ctx, x.by, x.app.Tenant))
}

// ensureApp creates the path's application from one in the body, if it does not exist.
func (x *exchange) ensureApp(in *applicationIn) error {
	name := x.r.PathValue("app")
	switch {
	case x.app.ID != "":
		return nil
	case in == nil || !x.by.IsOperator():
		return x.enter(name)
	case !in.UID.HasValue():
		return invalidAt("application_uid_missing", "the application needs the uid that the path has", "body", "application", "uid")
	case in.UID.Value != name:
		return invalidAt("application_uid_mismatch", "the application's uid is not the path's", "body", "application", "uid")
	}
	change, err := in.whole(x)
	if err == nil {
		_, err = x.service.Applications.Create(x.ctx, x.by, "", change)
	}
	if err != nil && !hasCode(err, service.CodeApplicationExists) { // another call may have been first
		return err
	}
	return x.enter(name)
}
