package portal

import (
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

type tenantList struct {
	service.Page[service.TenantSummary]
	Prefix    string
	InTrouble bool
	// Unlisted is what was searched for, if that could be a tenant that has no endpoint and no settings.
	Unlisted string
}

func listTenants(v *visit) error {
	query := service.TenantQuery{PageQuery: v.pageQuery(longPageRows), Prefix: v.field("prefix"), Order: v.field("order")}
	found, err := v.service.Tenants.List(v.ctx, v.caller, query)
	list := tenantList{Page: found, Prefix: query.Prefix, InTrouble: query.Order == "failing"}
	tenant, unusable := model.ParseTenant(query.Prefix)
	if unusable == nil && v.caller.Scope().Includes(tenant) && (len(found.Data) == 0 || found.Data[0].ID != tenant) {
		list.Unlisted = tenant
	}
	return show(v, "tenants", view[tenantList]{Title: "Tenants", Section: "tenants", Problem: v.problemOf(err), Data: list})
}

type searchResult struct {
	service.Page[service.FoundEvent]
	Searched string
}

func searchEvents(v *visit) (err error) {
	result := searchResult{Searched: v.field("id")}
	if result.Searched != "" {
		query := service.EventSearch{PageQuery: v.pageQuery(longPageRows), ID: result.Searched}
		result.Page, err = v.service.Events.Search(v.ctx, v.caller, query)
	}
	return show(v, "event_search", view[searchResult]{Title: "Events", Section: "search", Problem: v.problemOf(err), Data: result})
}

func endSessions(v *visit) error {
	if err := v.service.Keys.EndPortalSessions(v.ctx, v.caller, service.SessionQuery{ID: v.tenant}); err != nil {
		return err
	}
	return v.redirect(v.base() + "/?done=sessions_ended")
}
