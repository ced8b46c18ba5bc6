package service

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/mail"
	"slices"
	"strings"
	"time"

	"hooklane/controlplane/registry"
	"hooklane/internal/model"
)

const maxEmailBytes = 254

// Tenant is how a tenant is shown: with the defaults filled in.
type Tenant struct {
	ID           string   `json:"id"`
	Emails       []string `json:"emails" nullable:"false"`
	Weight       int      `json:"weight"`
	Ceiling      int      `json:"max_concurrency_ceiling"`
	MaxEndpoints int      `json:"max_endpoints"`

	DeliverFrom *time.Time `json:"deliver_from"`
}

// TenantChange has one field that is the tenant's own to set.
type TenantChange struct {
	Emails Optional[[]string] `json:"emails,omitzero" maxItems:"10" doc:"Where notices go. The other fields take the admin key."`

	Weight       Optional[int] `json:"weight,omitzero" minimum:"1" maximum:"1000" doc:"Its share of the turns when a node is busy."`
	Ceiling      Optional[int] `json:"max_concurrency_ceiling,omitzero" minimum:"1" maximum:"10000" doc:"The most that its endpoints' max_concurrency may be."`
	MaxEndpoints Optional[int] `json:"max_endpoints,omitzero" minimum:"1" maximum:"100000"`

	DeliverFrom instant `json:"deliver_from,omitzero" doc:"Events recorded before this are not routed. RFC 3339, a date or a Unix time."`
}

func (s *Server) getTenant(ctx context.Context, in *objectRequest) (*reply[Tenant], error) {
	id, err := tenantInPath(in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	t, err := s.cfg.Registry.Tenant(ctx, id)
	return s.showTenant(t), err
}

func (s *Server) updateTenant(ctx context.Context, in *objectCall[TenantChange]) (*reply[Tenant], error) {
	id, err := tenantInPath(in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	c := &in.Body
	if err := cmp.Or(adminOnly(ctx, "weight", c.Weight.Given), adminOnly(ctx, "max_concurrency_ceiling", c.Ceiling.Given),
		adminOnly(ctx, "max_endpoints", c.MaxEndpoints.Given), adminOnly(ctx, "deliver_from", c.DeliverFrom.Given)); err != nil {
		return nil, err
	}
	from, err := c.DeliverFrom.millis("deliver_from")
	if err != nil {
		return nil, err
	}
	if c.Emails.Value, err = parseEmails(c.Emails.Value); err != nil {
		return nil, err
	}
	t, err := s.cfg.Registry.UpdateTenant(changing(ctx, c), id, func(t *registry.Tenant) {
		c.Emails.assignTo(&t.Emails)
		c.Weight.assignTo(&t.Weight)
		c.Ceiling.assignTo(&t.Ceiling)
		c.MaxEndpoints.assignTo(&t.MaxEndpoints)
		if c.DeliverFrom.Given {
			t.DeliverFrom = from
		}
	})
	return s.showTenant(t), err
}

// parseEmails keeps only the address of "Ada <ada@shop.example>".
func parseEmails(given []string) (emails []string, err error) {
	for i, text := range given {
		parsed, err := mail.ParseAddress(strings.TrimSpace(text))
		if err == nil {
			_, err = mail.ParseAddress(parsed.Address) // one that needs quotes does not survive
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

func (s *Server) deleteTenant(ctx context.Context, in *objectRequest) (*struct{}, error) {
	id, err := tenantInPath(in.Tenant, in.ID)
	if err != nil {
		return nil, err
	}
	return nil, s.cfg.Registry.DeleteTenant(ctx, id)
}

func tenantInPath(header, path string) (string, error) {
	id, err := model.ParseTenant(path)
	if err != nil {
		return "", invalid("tenant_invalid", "id", err.Error())
	}
	if header != "" && header != id {
		return "", refuse(http.StatusNotFound, codeNotFound, fmt.Sprintf("no such tenant: the call is for %q, and sees no other", header))
	}
	return id, nil
}

func (s *Server) showTenant(t registry.Tenant) *reply[Tenant] {
	shown := Tenant{
		ID: t.ID, Emails: append([]string{}, t.Emails...), DeliverFrom: timeOrNull(t.DeliverFrom), Weight: cmp.Or(t.Weight, 1), Ceiling: cmp.Or(t.Ceiling, s.cfg.DefaultCeiling()),
		MaxEndpoints: cmp.Or(t.MaxEndpoints, registry.DefaultMaxEndpoints),
	}
	return &reply[Tenant]{shown}
}
