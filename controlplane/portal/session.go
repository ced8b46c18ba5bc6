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
		caller, err := v.callerOf(session)
		if errors.Is(err, errSignedOut) {
			return v.askToSignIn()
		}
		if err == nil {
			var ctx context.Context
			var done func()
			if ctx, done, err = p.cfg.Shared.Admit(v.ctx, caller, service.OpPortalPage); err == nil {
				defer done()
				v.ctx = ctx
				err = v.checkSession(session)
			}
		}
		if errors.Is(err, errSignedOut) {
			return v.askToSignIn()
		}
		// Even a page about an outage names the tenant, and has the button to sign out.
		v.caller, v.formToken = caller, formTokenOf(v.cookie(v.sessionPurpose()))
		if err != nil {
			return err
		}
		if err := v.acceptForm(); err != nil {
			return err
		}
		return serve(v)
	})
}

// callerOf returns errSignedOut for an operator whose key has been revoked or has expired.
func (v *visit) callerOf(session claims) (auth.Caller, error) {
	if !v.operator {
		return session.Caller(), nil
	}
	operator, err := v.cfg.Shared.Auth.Resume(v.ctx, session.Key)
	if _, invalid := errors.AsType[auth.Error](err); invalid {
		return operator, errSignedOut
	}
	if err != nil || v.tenant == "" {
		return operator, err
	}
	if id, err := model.ParseStoredTenant(v.tenant); err != nil || id != v.tenant || !operator.Scope().Includes(id) {
		v.tenant = ""
		return operator, errNoPage
	}
	return operator.ActingFor(v.tenant)
}

func (v *visit) askToSignIn() error {
	if v.operator {
		return v.redirect(signInPage)
	}
	return errSignedOut
}

// acceptForm takes only a form that the session was shown. A form that is
// sent twice, by a double click or a reload, makes its change only once.
func (v *visit) acceptForm() error {
	maxBytes := maxTenantForm
	if v.operator {
		maxBytes = maxOperatorForm
	}
	if !v.readForm(maxBytes) {
		return errBadForm
	}
	if v.r.Method == http.MethodPost && !v.hasToken(v.formToken) {
		return errForged
	}
	v.ctx = v.changeOnce("")
	return nil
}

// changeOnce returns the context for a change that a form makes. A second change by the same form needs a name.
// The browser shows the answer to the second click of two, so that one waits for the result of the first.
func (v *visit) changeOnce(name string) context.Context {
	once := &service.Idempotency{Request: []string{v.r.URL.Path, v.r.PostForm.Encode()}, Waits: true}
	if key := v.exactField("once"); key != "" {
		once.Key = key + name
	}
	return service.WithIdempotency(v.ctx, once)
}

// session returns the claims in the cookie of the request's place.
func (v *visit) session() (claims, bool) {
	as := v.sessionPurpose()
	session, ok := v.cfg.Tokens.check(as, v.cookie(as))
	return session, ok && (v.operator || session.Tenant == v.tenant)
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

func (at place) sessionPurpose() purpose {
	if at.operator {
		return asOperator
	}
	return asSession
}

// startSession starts a session at a place. It does not outlast the sign-in that it comes from.
func (v *visit) startSession(at place, session claims, from signIn) error {
	v.place = at
	if err := v.rememberSignIn(from); err != nil {
		return err
	}
	session.Until, session.From = min(v.sessionEnd(), from.Expires), from
	as := at.sessionPurpose()
	http.SetCookie(v.w, v.newCookie(as, sealFor(v.cfg.Tokens, as, session)))
	if at.operator {
		return v.redirect(operatorPrefix)
	}
	v.rememberTenant()
	return v.redirect(at.base() + "/")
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
	// A link that the platform has ended must not take the place of a session that is good.
	_, done, err := v.cfg.Shared.Admit(v.ctx, link.Caller(), service.OpPortalPage)
	if refused := v.problemOf(err); refused == errSignedOut {
		return errEndedLink
	} else if refused != nil {
		return refused
	}
	done()
	link.From.Expires = link.Until.Add(v.cfg.Session) // a session may begin at the link's last moment
	return v.startSession(place{tenant: link.Tenant}, link, link.From)
}

// goToLatestTenant serves an address that names no tenant, such as that of a bookmark or of a platform's own link.
func goToLatestTenant(v *visit) error {
	tenants := v.openTenants()
	if len(tenants) == 0 {
		return errSignedOut
	}
	v.status = http.StatusTemporaryRedirect
	http.Redirect(v.w, v.r, place{tenant: tenants[0]}.base()+strings.TrimPrefix(v.r.URL.RequestURI(), Prefix), v.status)
	return nil
}

func showSignIn(v *visit) error { return show(v, "sign_in", view[struct{}]{Title: "Sign in"}) }

// signInOperator needs no database, so the operator can sign in during an outage.
func signInOperator(v *visit) error {
	caller, err := v.cfg.Shared.Auth.Authenticate(v.ctx, v.field("key"))
	if err == nil && caller.IsOperator() {
		from := signIn{ID: rand.Text(), Expires: v.sessionEnd()}
		return v.startSession(place{operator: true}, claims{Key: caller.KeyID()}, from)
	}
	refused := v.problemOf(err)
	if refused == nil || refused == errSignedOut {
		refused = errNotOperatorKey
	}
	return show(v, "sign_in", view[struct{}]{Title: "Sign in", Problem: refused})
}
