package portal

import (
	"context"
	"strings"

	"hooklane/controlplane/auth"
	"hooklane/internal/model"
)

// In Svix's API, the token in a link to the portal is also a key to the API, with the rights of the link.

const errInvalidLink = auth.Error("the key is not valid")

// TokenOf returns the token in a link.
func (p *Portal) TokenOf(link string) string {
	_, token, _ := strings.Cut(link, tokenParameter)
	return token
}

// CallerOf returns the caller that a link's token stands for. If the token is not valid, the error is an auth.Error.
func (p *Portal) CallerOf(ctx context.Context, token string) (auth.Caller, error) {
	link, ok := p.cfg.Tokens.check(asLink, token)
	if !ok {
		return auth.Caller{}, errInvalidLink
	}
	switch ended, err := p.cfg.SignOuts.SignedOut(ctx, link.From.ID); {
	case err != nil:
		return auth.Caller{}, err
	case ended:
		return auth.Caller{}, errInvalidLink
	}
	return link.Caller(), nil
}

// End voids a link, with the sessions that came from it. found is false if the token is no link's.
func (p *Portal) End(ctx context.Context, token string) (found bool, _ error) {
	link, ok := p.cfg.Tokens.check(asLink, token)
	if !ok {
		return false, nil
	}
	return true, p.cfg.SignOuts.SignOut(ctx, map[string]model.Millis{link.From.ID: link.From.Expires})
}
