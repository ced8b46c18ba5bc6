package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"hooklane/internal/model"
)

const (
	defaultLinkLife = "15m"
	maxLinkLife     = 24 * time.Hour
)

// LinkMaker returns the URL that signs a visitor in until a time. origin is where the call was sent.
type LinkMaker func(origin string, v Visitor, until time.Time) string

type linkOptions struct {
	ReadOnly  bool             `json:"read_only,omitempty"`
	ExpiresIn string           `json:"expires_in,omitempty" example:"15m" doc:"How long the link signs anyone in: 15m by default, up to 24h."`
	User      Optional[string] `json:"user,omitzero" maxLength:"128" doc:"Your own name for who gets it, which the audit log shows."`
}

type linkRequest struct {
	Tenant string `header:"Hooklane-Tenant"`
	ID     string `path:"id"`
	Body   *linkOptions

	origin string
}

// Resolve implements huma.Resolver.
func (in *linkRequest) Resolve(ctx huma.Context) []error {
	if in.origin = "http://" + ctx.Host(); ctx.TLS() != nil {
		in.origin = "https://" + ctx.Host()
	}
	return nil
}

type portalLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (s *Server) createPortalLink(ctx context.Context, in *linkRequest) (_ *reply[portalLink], err error) {
	options := cmp.Or(in.Body, new(linkOptions))
	v := Visitor{ReadOnly: options.ReadOnly, Since: model.MillisOf(time.Now())}
	if v.Tenant, err = tenantInPath(in.Tenant, in.ID); err != nil {
		return nil, err
	}
	life, err := parseDuration("expires_in", cmp.Or(options.ExpiresIn, defaultLinkLife), maxLinkLife)
	if err = cmp.Or(err, applyText("user", options.User, &v.Actor)); err != nil {
		return nil, err
	}
	v.Actor = strings.TrimSuffix("portal:"+v.Actor, ":")
	until := v.Since.Add(time.Duration(life)).Time()
	return &reply[portalLink]{portalLink{s.cfg.PortalLink(in.origin, v, until), until}}, s.cfg.Store.Audit.Record(ctx, v.Tenant, v.Tenant, v.Actor)
}
