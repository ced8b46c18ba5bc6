package service

import (
	"cmp"
	"context"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/paging"
	"hooklane/controlplane/registry"
	"hooklane/controlplane/tenancy"
	"hooklane/internal/model"
)

const maxEmailBytes = 254

// Tenants manages the settings of tenants. A tenant exists as soon as anything names it.
type Tenants subject

// Tenant is a tenant's settings, with the defaults filled in.
type Tenant struct {
	ID           string            `json:"id"`
	Name         string            `json:"name"`
	Metadata     map[string]string `json:"metadata"`
	Emails       []string          `json:"emails" nullable:"false"`
	Weight       int               `json:"weight"`
	Ceiling      int               `json:"max_concurrency_ceiling"`
	MaxEndpoints int               `json:"max_endpoints"`
	RateLimit    *float64          `json:"rate_limit"`
	Region       *string           `json:"region"`
	RegionOnly   bool              `json:"region_only"`

	DeliverFrom *time.Time `json:"deliver_from"`
}

// TenantChange changes a tenant. A tenant itself may set only Emails.
type TenantChange struct {
	Emails Optional[[]string] `json:"emails,omitzero" maxItems:"10" doc:"Where notices go. The other fields are the operator's."`

	Name     Optional[string]            `json:"name,omitzero" maxLength:"255"`
	Metadata Optional[map[string]string] `json:"metadata,omitzero" maxProperties:"50" doc:"Your own notes, in place of those it had. The tenant can read them."`

	Weight       Optional[int] `json:"weight,omitzero" minimum:"1" maximum:"1000" doc:"Its share of the turns when a node is busy."`
	Ceiling      Optional[int] `json:"max_concurrency_ceiling,omitzero" minimum:"1" maximum:"10000" doc:"The most that its endpoints' max_concurrency may be."`
	MaxEndpoints Optional[int] `json:"max_endpoints,omitzero" minimum:"1" maximum:"100000"`

	RateLimit Optional[float64] `json:"rate_limit,omitzero" minimum:"0.001" maximum:"1000000" doc:"Attempts a second, at each of its endpoints that has no rate_limit of its own."`

	Region     Optional[string] `json:"region,omitzero" doc:"Its webhooks leave from the nodes that have this --region, while one of them is alive."`
	RegionOnly Optional[bool]   `json:"region_only,omitzero" doc:"While none is, its deliveries wait."`

	DeliverFrom Optional[Instant] `json:"deliver_from,omitzero" doc:"Events recorded before this are not routed. RFC 3339, a date or a Unix time."`
}

func showTenant(c *call, t registry.Tenant) Tenant {
	return Tenant{
		ID: t.ID, Emails: append([]string{}, t.Emails...), DeliverFrom: timeOrNull(t.DeliverFrom),
		Name: t.Name, Metadata: orEmptyMap(t.Metadata), RateLimit: orNull(t.RateLimit),
		Region: orNull(t.Region), RegionOnly: t.RegionOnly,
		Weight:       cmp.Or(t.Weight, 1),
		Ceiling:      cmp.Or(t.Ceiling, c.DefaultCeiling()),
		MaxEndpoints: cmp.Or(t.MaxEndpoints, registry.DefaultMaxEndpoints),
	}
}

// Get returns a tenant's settings.
func (s Tenants) Get(ctx context.Context, by auth.Caller, id string) (Tenant, error) {
	return run(ctx, s.core, by, OpGetTenant, nil, func(ctx context.Context, c *call) (Tenant, error) {
		id, err := visibleTenant(c, id)
		if err != nil {
			return Tenant{}, err
		}
		t, err := c.Registry.Tenant(ctx, id)
		return showTenant(c, t), err
	})
}

// Update changes a tenant's settings.
func (s Tenants) Update(ctx context.Context, by auth.Caller, id string, change TenantChange) (Tenant, error) {
	return s.update(ctx, by, OpUpdateTenant, id, change)
}

// Put is Update under another name in the audit log.
func (s Tenants) Put(ctx context.Context, by auth.Caller, id string, change TenantChange) (Tenant, error) {
	return s.update(ctx, by, OpPutTenant, id, change)
}

func (s Tenants) update(ctx context.Context, by auth.Caller, op Operation, id string, change TenantChange) (Tenant, error) {
	return run(ctx, s.core, by, op, change, func(ctx context.Context, c *call) (Tenant, error) {
		id, badID := visibleTenant(c, id)
		edit, badChange := change.edit(c)
		if err := cmp.Or(badID, badChange); err != nil {
			return Tenant{}, err
		}
		if change.Region.Given || change.RegionOnly.Given {
			before, err := c.Registry.Tenant(ctx, id)
			after := before
			edit(&after)
			if err := cmp.Or(err, checkRegion(ctx, c, &before, &after)); err != nil {
				return Tenant{}, err
			}
		}
		t, err := c.Registry.UpdateTenant(auditFields(ctx, &change), id, edit)
		return showTenant(c, t), err
	})
}

// edit checks the change, and returns the function that makes it.
func (change TenantChange) edit(c *call) (func(*registry.Tenant), error) {
	deliverFrom, badTime := parseMillis("deliver_from", change.DeliverFrom)
	emails, badEmail := parseEmails(change.Emails.Value)
	err := cmp.Or(
		c.operatorOnly("weight", change.Weight.Given),
		c.operatorOnly("max_concurrency_ceiling", change.Ceiling.Given),
		c.operatorOnly("max_endpoints", change.MaxEndpoints.Given),
		c.operatorOnly("rate_limit", change.RateLimit.Given),
		c.operatorOnly("deliver_from", change.DeliverFrom.Given),
		c.operatorOnly("region", change.Region.Given),
		c.operatorOnly("region_only", change.RegionOnly.Given),
		c.operatorOnly("name", change.Name.Given),
		c.operatorOnly("metadata", change.Metadata.Given),
		badTime, badEmail, change.parseRegion(),
		applyText("name", change.Name, &change.Name.Value),
		applyMetadata(change.Metadata, &change.Metadata.Value),
	)
	change.Emails.Value = emails
	return func(t *registry.Tenant) {
		change.Emails.assignTo(&t.Emails)
		change.Name.assignTo(&t.Name)
		change.Metadata.assignTo(&t.Metadata)
		change.Weight.assignTo(&t.Weight)
		change.Ceiling.assignTo(&t.Ceiling)
		change.MaxEndpoints.assignTo(&t.MaxEndpoints)
		change.RateLimit.assignTo(&t.RateLimit)
		change.Region.assignTo(&t.Region)
		change.RegionOnly.assignTo(&t.RegionOnly)
		if change.DeliverFrom.Given {
			t.DeliverFrom = deliverFrom
		}
	}, err
}

// parseRegion takes an empty name for none.
func (change *TenantChange) parseRegion() (err error) {
	if change.Region.Value = strings.TrimSpace(change.Region.Value); change.Region.Value == "" {
		return nil
	}
	if change.Region.Value, err = model.ParseRegion(change.Region.Value); err != nil {
		return invalidf("region", "%v", err)
	}
	return nil
}

// parseEmails keeps only the address of "Ada <ada@shop.example>".
func parseEmails(given []string) (emails []string, err error) {
	for i, text := range given {
		parsed, err := mail.ParseAddress(strings.TrimSpace(text))
		if err == nil {
			_, err = mail.ParseAddress(parsed.Address) // an address that needs quotes has lost them
		}
		if err != nil || len(parsed.Address) > maxEmailBytes {
			return nil, invalidf(fmt.Sprintf("emails[%d]", i), "must be one address, such as ops@shop.example")
		}
		if !slices.ContainsFunc(emails, func(e string) bool { return strings.EqualFold(e, parsed.Address) }) {
			emails = append(emails, parsed.Address)
		}
	}
	return emails, nil
}

// Delete deletes a tenant with its endpoints and keys, and destroys the key to its payloads.
func (s Tenants) Delete(ctx context.Context, by auth.Caller, id string) error {
	return runDelete(ctx, s.core, by, OpDeleteTenant, func(ctx context.Context, c *call) error {
		id, err := parseVisible(c, id, model.ParseStoredTenant)
		if err != nil {
			return err
		}
		return c.Registry.DeleteTenant(ctx, id)
	})
}

// visibleTenant checks a tenant's id, and that the caller may see that tenant.
func visibleTenant(c *call, id string) (string, error) { return parseVisible(c, id, model.ParseTenant) }

func parseVisible(c *call, id string, parse func(string) (string, error)) (string, error) {
	id, err := parse(id)
	if err != nil {
		return "", Invalid("tenant_invalid", "id", err.Error())
	}
	if !c.caller.Scope().Includes(id) {
		if c.tenant == "" {
			return "", notFound(fmt.Sprintf("no such tenant: the key sees only those that start with %q", c.caller.TenantPrefix()))
		}
		return "", notFound(fmt.Sprintf("no such tenant: the call is for %q, and sees no other", c.tenant))
	}
	return id, nil
}

// TenantSummary is a tenant in a list.
type TenantSummary struct {
	ID        string  `json:"id"`
	Endpoints int     `json:"endpoints" doc:"Those that are not deleted."`
	Failing   int     `json:"failing" doc:"Of them, by health."`
	Disabled  int     `json:"disabled" doc:"Of them, by status."`
	Region    *string `json:"region"`
}

// TenantQuery selects tenants.
type TenantQuery struct {
	PageQuery
	Prefix string `query:"prefix" doc:"Only ids that start with this. Letter case matters."`
	Order  string `query:"order" choices:"id,failing" doc:"With failing, only the tenants with failing or disabled endpoints, the most failing first."`
}

// List returns tenants by id, with counts of their endpoints.
func (s Tenants) List(ctx context.Context, by auth.Caller, q TenantQuery) (Page[TenantSummary], error) {
	return run(ctx, s.core, by, OpListTenants, q, func(ctx context.Context, c *call) (Page[TenantSummary], error) {
		prefix, err := model.ParseStoredTenant(q.Prefix)
		if err != nil && q.Prefix != "" {
			return Page[TenantSummary]{}, Invalid(CodeInvalid, "prefix", err.Error())
		}
		order, err := choice("order", q.Order, "id", "failing")
		scope := keyScope(by).Within(prefix)
		switch {
		case err != nil || scope.IsNone():
			return Page[TenantSummary]{Data: []TenantSummary{}}, err
		case order == "failing":
			return listTenants(ctx, c, scope, q.PageQuery, c.Registry.TenantsInTrouble)
		}
		return listTenants(ctx, c, scope, q.PageQuery, c.Registry.Tenants)
	})
}

func listTenants[P position](
	ctx context.Context, c *call, scope tenancy.Scope, q PageQuery,
	list func(context.Context, string, P, int) (paging.Page[registry.TenantSummary, P], error),
) (Page[TenantSummary], error) {
	at, err := decodeCursor[P](q.Cursor)
	if err != nil {
		return Page[TenantSummary]{}, err
	}
	found, err := list(ctx, scope.Prefix(), at, q.rows())
	if err != nil {
		return Page[TenantSummary]{}, err
	}
	homes, err := c.Registry.HomesOf(ctx, showAll(found.Rows, func(t *registry.TenantSummary) string { return t.ID })...)
	return showPage(found, func(t *registry.TenantSummary) TenantSummary {
		return TenantSummary{t.ID, t.Endpoints, t.Failing, t.Disabled, orNull(homes[t.ID].Region)}
	}), err
}
