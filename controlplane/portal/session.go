package portal

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"time"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/service"
	"hooklane/internal/model"
)

// The most bytes in a form from each kind of visitor.
const (
	maxAnonymousForm = 5 << 10
	maxTenantForm    = service.MaxRequestBytes
	maxOperatorForm  = 4 * maxEditedBytes // it may hold a dead record
)

const (
	signInPage = operatorPrefix + "/sign-in"
	// clusterPageWait is how long the cluster's page waits for the database to judge its session.
	clusterPageWait = 2 * time.Second
)

// public serves a page to anyone.
func (p *Portal) public(serve page) http.Handler {
	return p.handle(func(v *visit) error {
		if !v.readForm(maxAnonymousForm) {
			return errBadForm
		}
		return serve(v)
	})
}

// signedIn serves a page only to a session, as one call toward its tenant's rate limit.
func (p *Portal) signedIn(serve page) http.Handler {
	return p.handle(func(v *visit) error {
		session, ok := v.session()
		if !ok {
			return v.askToSignIn()
		}
		caller, maxFormBytes := session.Caller(), maxTenantForm
		if forOperator(v.r) {
			caller, _ = p.cfg.Shared.Auth.Resume(v.ctx, session.Key)
			maxFormBytes = maxOperatorForm
		}
		ctx, done, err := p.cfg.Shared.Admit(v.ctx, caller, service.OpPortalPage)
		if err == nil {
			defer done()
			v.ctx = ctx
			err = v.checkSession(session)
		}
		if errors.Is(err, errSignedOut) {
			return v.askToSignIn()
		}
		// Even a page about an outage names the tenant, and has the button to sign out.
		v.claims, v.formToken = session, formTokenOf(v.cookie(sessionOf(v.r)))
		if err != nil {
			return err
		}
		v.caller = caller
		if err := v.acceptForm(maxFormBytes); err != nil {
			return err
		}
		return serve(v)
	})
}

func (v *visit) askToSignIn() error {
	if forOperator(v.r) {
		return v.redirect(signInPage)
	}
	return errSignedOut
}

// acceptForm takes only a form that the session was shown. A form that is
// sent twice, by a double click or a reload, makes its change only once.
func (v *visit) acceptForm(maxBytes int) error {
	if !v.readForm(maxBytes) {
		return errBadForm
	}
	if v.r.Method == http.MethodPost && !v.hasToken(v.formToken) {
		return errForged
	}
	once := &service.Idempotency{Key: v.exactField("once"), Request: []string{v.r.URL.Path, v.r.PostForm.Encode()}}
	v.ctx = service.WithIdempotency(v.ctx, once)
	return nil
}

// session returns the claims in the cookie of the request's part of the portal.
func (v *visit) session() (claims, bool) {
	as := sessionOf(v.r)
	return v.cfg.Tokens.check(as, v.cookie(as))
}

// checkSession refuses a session that may have been signed out of. The exception is the
// cluster's page, which is needed most while the database is down, and changes nothing.
func (v *visit) checkSession(session claims) error {
	if v.r.URL.Path != operatorPrefix {
		return v.checkNotEnded(v.ctx, session.From, errSignedOut)
	}
	ctx, cancel := context.WithTimeout(v.ctx, clusterPageWait)
	defer cancel()
	if err := v.checkNotEnded(ctx, session.From, errSignedOut); !errors.Is(err, errUnavailable) {
		return err
	}
	return nil
}

func formTokenOf(cookie string) string {
	sum := sha256.Sum256([]byte(cookie))
	return hex.EncodeToString(sum[:16])
}

func (v *visit) hasToken(formToken string) bool {
	return subtle.ConstantTimeCompare([]byte(v.r.PostForm.Get("token")), []byte(formToken)) == 1
}

func sessionOf(r *http.Request) purpose {
	if forOperator(r) {
		return asOperator
	}
	return asSession
}

func (as purpose) cookieName() string { return "hooklane_" + string(as) }

// cookie returns "" if there is none.
func (v *visit) cookie(as purpose) string {
	c, err := v.r.Cookie(as.cookieName())
	if err != nil {
		return ""
	}
	return c.Value
}

func (v *visit) newCookie(as purpose, token string) *http.Cookie {
	c := &http.Cookie{
		Name: as.cookieName(), Value: token, Path: Prefix, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.r.TLS != nil || strings.HasPrefix(v.cfg.Tokens.origin, "https:"),
	}
	if as == asOperator {
		c.Path = operatorPrefix
	} else if len(v.cfg.FrameOrigins) > 0 { // browsers keep no other kind for a frame of another site
		c.SameSite, c.Secure, c.Partitioned = http.SameSiteNoneMode, true, true
	}
	return c
}

func (v *visit) clearCookie(as purpose) {
	c := v.newCookie(as, "")
	c.MaxAge = -1
	http.SetCookie(v.w, c)
}

// startSession starts a session, which does not outlast the sign-in that it comes from.
func (v *visit) startSession(as purpose, session claims, from signIn, at string) error {
	if err := v.rememberSignIn(from); err != nil {
		return err
	}
	session.Until, session.From = min(v.sessionEnd(), from.Expires), from
	http.SetCookie(v.w, v.newCookie(as, sealFor(v.cfg.Tokens, as, session)))
	return v.redirect(at)
}

func (v *visit) sessionEnd() model.Millis { return model.MillisOf(time.Now()).Add(v.cfg.Session) }

// enter trades a link for a session, which takes the link out of the address bar.
func enter(v *visit) error {
	link, ok := v.cfg.Tokens.check(asLink, v.field("token"))
	if !ok {
		return errStaleLink
	}
	if err := v.checkNotEnded(v.ctx, link.From, errEndedLink); err != nil {
		return err
	}
	link.From.Expires = link.Until.Add(v.cfg.Session) // a session may begin at the link's last moment
	return v.startSession(asSession, link, link.From, Prefix+"/")
}

func showSignIn(v *visit) error { return show(v, "sign_in", view[struct{}]{Title: "Sign in"}) }

// signInOperator needs no database for the admin key, so the operator can sign in during an outage.
func signInOperator(v *visit) error {
	caller, err := v.cfg.Shared.Auth.Authenticate(v.ctx, v.field("key"))
	if err == nil && caller.Role() == auth.RoleAdmin && caller.TenantPrefix() == "" {
		from := signIn{ID: rand.Text(), Expires: v.sessionEnd()}
		return v.startSession(asOperator, claims{Key: caller.KeyID()}, from, operatorPrefix)
	}
	refused := v.problemOf(err)
	if refused == nil || refused == errSignedOut {
		refused = errNotAdminKey
	}
	return show(v, "sign_in", view[struct{}]{Title: "Sign in", Problem: refused})
}

// visitTenant shows the operator what a tenant sees, for as long as the operator stays signed in.
func visitTenant(v *visit) error {
	tenant, err := model.ParseTenant(v.field("tenant"))
	if err != nil {
		return errNoPage
	}
	at := Prefix + "/"
	if id := v.field("endpoint"); id != "" {
		at = endpointPage(id)
	}
	who := auth.Session{Tenant: tenant, Actor: v.caller.Actor(), Since: model.MillisOf(time.Now())}
	return v.startSession(asSession, claims{Session: who}, v.From, at)
}
