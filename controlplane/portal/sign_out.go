package portal

// Clearing a cookie is not enough to sign out: a copy of it would still work, and so would the links
// in the browser's history. So each session names the sign-in that it came from, the browser keeps a
// list of the sign-ins that it has used, and signing out stores in the database that all have ended.

import (
	"context"
	"net/http"
	"slices"
	"time"

	"hooklane/internal/model"
)

// maxSignIns bounds a browser's list, which is in a cookie. A sign-in that drops off the list is ended then.
const maxSignIns = 20

// SignOuts stores which sign-ins have ended. store.SignOuts is one.
type SignOuts interface {
	SignOut(ctx context.Context, expiries map[string]model.Millis) error
	SignedOut(ctx context.Context, id string) (bool, error)
}

// signIn is a link, or one use of an operator's key, together with the sessions that come from it.
type signIn struct {
	ID      string
	Expires model.Millis // none of those sessions lasts longer
}

// usedSignIns returns the browser's sign-ins that have not expired, oldest first.
func (v *visit) usedSignIns() []signIn {
	used, _ := unseal[[]signIn](v.cfg.Tokens, asUsed, v.cookie(asUsed))
	return slices.DeleteFunc(used, func(s signIn) bool { return time.Now().After(s.Expires.Time()) })
}

// rememberSignIn adds to the browser's list. Like a link in the history, the list outlasts closing the browser.
func (v *visit) rememberSignIn(latest signIn) error {
	used := slices.DeleteFunc(v.usedSignIns(), func(s signIn) bool { return s.ID == latest.ID })
	used = append(used, latest)
	excess := max(len(used)-maxSignIns, 0)
	if err := v.endSignIns(used[:excess]); err != nil {
		return errUnavailable
	}
	used = used[excess:]
	expires := latest.Expires
	for _, s := range used {
		expires = max(expires, s.Expires)
	}
	cookie := v.newCookie(asUsed, sealFor(v.cfg.Tokens, asUsed, used))
	cookie.Expires = expires.Time()
	http.SetCookie(v.w, cookie)
	return nil
}

func (v *visit) endSignIns(signIns []signIn) error {
	if len(signIns) == 0 {
		return nil
	}
	expiries := map[string]model.Millis{}
	for _, s := range signIns {
		expiries[s.ID] = s.Expires
	}
	err := v.cfg.SignOuts.SignOut(context.WithoutCancel(v.ctx), expiries) // the visitor may close the tab at once
	if err != nil {
		v.cfg.Logger.Warn("cannot store a sign-out from the portal", "error", err)
	}
	return err
}

// checkNotEnded returns ifEnded for a sign-in that has ended, and errUnavailable if that cannot be known.
func (v *visit) checkNotEnded(ctx context.Context, s signIn, ifEnded error) error {
	switch ended, err := v.cfg.SignOuts.SignedOut(ctx, s.ID); {
	case err != nil:
		return errUnavailable // /ready gives the cause
	case ended:
		return ifEnded
	}
	return nil
}

// signOut needs no session, since the one whose page had the button may have expired before the others.
func signOut(v *visit) error {
	ending := v.usedSignIns()
	if session, ok := v.session(); ok {
		if !v.hasToken(formTokenOf(v.cookie(v.sessionPurpose()))) {
			return errForged
		}
		ending = append(ending, session.From)
	}
	v.clearCookie(asSession)
	v.clearCookie(asOperator)
	v.closeSessions(v.openTenants())
	v.clearCookie(asTenants)
	if v.endSignIns(ending) != nil {
		v.formToken = formTokenOf("") // the page keeps its button, and the browser its list, for another try
		return errPartlySignedOut
	}
	v.clearCookie(asUsed)
	if v.operator {
		return v.redirect(signInPage)
	}
	return v.redirect(Prefix + "/")
}
