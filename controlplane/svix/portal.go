package svix

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
)

// defaultLinkSeconds is Svix's, since platforms keep a link for that long.
const defaultLinkSeconds = 7 * 24 * 60 * 60

type portalAccessIn struct {
	Application  *applicationIn     `json:"application"`
	ReadOnly     bool               `json:"readOnly"`
	Capabilities []string           `json:"capabilities"`
	FeatureFlags optional[[]string] `json:"featureFlags"`
	Expiry       *uint32            `json:"expiry"`
	SessionID    optional[string]   `json:"sessionId"`
	Rest         rest               `json:",embed"`
}

type portalAccessOut struct {
	URL   string `json:"url"`
	Token string `json:"token"`
}

// isReadOnly maps capabilities to the portal's two kinds of link. It gives no right that was not asked for.
func (in portalAccessIn) isReadOnly() (bool, error) {
	has := func(capability string) bool { return slices.Contains(in.Capabilities, capability) }
	switch {
	case in.Capabilities == nil || has("ManageEndpoint") && has("CreateAttempts"):
		return in.ReadOnly, nil
	case slices.Equal(in.Capabilities, []string{"ViewBase"}):
		return true, nil
	}
	return false, invalid("capabilities",
		"must be only ViewBase, or have both ManageEndpoint and CreateAttempts: a link may either read, or do everything")
}

func createPortalAccess(x *exchange) error {
	in, badBody := decode[portalAccessIn](x)
	readOnly, err := in.isReadOnly()
	if err := cmp.Or(badBody, err, in.Rest.check(), plainName.check("featureFlags", in.FeatureFlags.Value...)); err != nil {
		return err
	}
	if err := x.ensureApp(in.Application); err != nil {
		return err
	}
	origin := "http://" + x.r.Host
	if x.r.TLS != nil {
		origin = "https://" + x.r.Host
	}
	link, err := x.service.Keys.CreatePortalLink(x.once(), x.by, x.app.Tenant, origin, service.LinkOptions{
		ReadOnly: readOnly, User: in.SessionID, FeatureFlags: in.FeatureFlags,
		ExpiresIn: fmt.Sprintf("%ds", *cmp.Or(in.Expiry, new(uint32(defaultLinkSeconds)))),
	})
	return answer(x, http.StatusOK, portalAccessOut{link.URL, x.links.TokenOf(link.URL)}, err)
}

type expiryIn struct {
	Expiry     uint32   `json:"expiry"`
	SessionIDs []string `json:"sessionIds"`
	Rest       rest     `json:",embed"`
}

func expirePortalAccess(x *exchange) error {
	const maxSessions = 1000
	in, err := decode[expiryIn](x)
	switch err := cmp.Or(err, in.Rest.check()); {
	case err != nil:
		return err
	case in.Expiry != 0:
		return invalid("expiry", "may only be 0: Hooklane ends the links at once")
	case len(in.SessionIDs) > maxSessions || slices.Contains(in.SessionIDs, ""):
		return invalid("sessionIds", fmt.Sprintf("must be at most %d, and none empty", maxSessions))
	case len(in.SessionIDs) == 0:
		in.SessionIDs = []string{""} // any user
	}
	for _, user := range in.SessionIDs {
		if err := x.service.Keys.EndPortalSessions(x.ctx, x.by, service.SessionQuery{ID: x.app.Tenant, User: user}); err != nil {
			return err
		}
	}
	return x.noContent(nil)
}

func logOut(x *exchange) error {
	token, _ := frontend.BearerToken(x.r.Header)
	found, err := x.links.End(x.ctx, token)
	if !found {
		return service.NewError(service.KindForbidden, "forbidden", "only the token of a portal link can log out")
	}
	return x.noContent(err)
}
